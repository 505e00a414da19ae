"""`TorchObjective`: a module and its loss, in the form of an objective."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
import safetensors.torch
import torch

from seedswarm.core.arithmetic.moves import Placement, Rule
from seedswarm.core.arithmetic.noise.rank_one import Factors
from seedswarm.core.arithmetic.parameters import Host, Parameters
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError, printable
from seedswarm.kernels.pytorch_device import DeviceParameters, check_bits
from seedswarm.pytorch import folders, half
from seedswarm.pytorch.batching import Batcher
from seedswarm.pytorch.buffers import Buffers
from seedswarm.pytorch.seeding import portable
from seedswarm.pytorch.weights import Weights
from seedswarm.util.files import digest_path

log = logging.getLogger("seedswarm")


@dataclass(frozen=True)
class _Built:
    weights: Weights
    buffers: Buffers
    batcher: Batcher
    widens: bool


class TorchObjective(Host):
    """Minimises `loss(model, sample)` over the parameters of `build()` that require a gradient.

    `report(model)` gives figures such as a held-out score. Neither function may change a parameter.
    """

    exports: ClassVar[tuple[str, ...]] = (".safetensors",)
    exports_need: ClassVar[tuple[str, ...]] = ("frozen weights", "keys")
    """An export is refused only if these differ from the run's. Other data is noted."""

    def __init__(
        self,
        build: Callable[[], Any],
        loss: Callable[[Any, int], Any],
        report: Callable[[Any], Mapping[str, Any]] | None = None,
    ) -> None:
        if isinstance(build, torch.nn.Module) or not callable(build):
            raise UserError(
                f"TorchObjective needs a function that builds the model, not a {type(build).__name__}; "
                "that is how its random start becomes the same on every machine"
            )
        # A subclass is the user's, so these names keep out of its way.
        self.__build, self.__loss, self.__report = build, loss, report
        self.__parts: _Built | None = None

    def initial(self, seed: int) -> Floats:
        """Build the model afresh. The other methods need this to have been called."""
        self.__parts = None
        with portable(seed):
            weights = Weights(self.__build())
        start = weights.take()
        model = weights.model
        self.__parts = _Built(weights, Buffers(model), Batcher(weights), half.slow_here(model))
        return start

    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(value.shape) for value in self._weights.trained]

    def loss(self, params: Floats, sample: int) -> float:
        with torch.no_grad(), self.__evaluating():
            self._weights.load(params)
            return self._loss_of(self.__call(sample), sample)

    def rank_one_losses(
        self, params: Floats, factors: Factors, sample: int
    ) -> list[float | Exception] | None:
        """Evaluate candidates in one pass. None if the loss cannot be mapped over them, as one that branches cannot."""
        batcher = self.__built.batcher
        if not batcher.works or type(self).loss is not TorchObjective.loss:
            return None
        try:
            with self.__evaluating():
                results = batcher.results(params, factors, lambda: self.__call(sample), self._size_of(sample))
        except Exception as error:
            # A loss that is at fault will fail again, with its own error, when each candidate is written.
            batcher.works = False
            cause = printable(str(error), 200).partition(". ")[0]
            log.warning(
                "Candidates are evaluated one at a time, since vmap cannot batch this loss: %s", cause
            )
            return None
        return [self.__scored(each, sample) for each in results]

    def gradient(self, params: Floats, sample: int) -> Floats:
        with torch.enable_grad(), self.__evaluating():
            self._weights.load(params)
            if not getattr(value := self.__call(sample), "requires_grad", False):
                raise UserError(
                    'the loss has no gradient; return a differentiable tensor, or leave out probes = "backprop"'
                )
            return self._weights.gradient(value)

    def report(self, params: Floats) -> dict[str, float]:
        if self.__report is None:
            return {}
        with self._finished(params) as model, ExitStack() as hooks:
            for module in filter(_depends_on_mode, model.modules()):
                hooks.enter_context(module.register_forward_pre_hook(_refuse_training))
            return {name: float(value) for name, value in self.__report(model).items()}

    def digests(self) -> dict[str, str]:
        """Digest the frozen weights, and each path in `local`, which a subclass keeps as an attribute."""
        found = {}
        for key in set(getattr(self, "local", ())).difference(getattr(self, "named", ())):
            if not hasattr(self, key):
                raise UserError(f"{type(self).__name__} must keep its local key `{key}` as self.{key}")
            if (path := getattr(self, key)) is not None:
                found[key] = digest_path(Path(path))
        return found | self._frozen_digest()

    def export(self, params: Floats, file: BinaryIO, suffix: str) -> None:
        """Write the whole `state_dict`. A tied weight is written under each name, as `load_state_dict` expects."""
        with self._finished(params) as model:
            state = self._state_of(model)
            copies = {name: value.to("cpu", copy=True).contiguous() for name, value in state.items()}
        file.write(safetensors.torch.save(copies, {"format": "pt"}))

    def export_folder(self, params: Floats, folder: Path) -> None:
        """Write what transformers or PEFT loads, with the objective's `tokenizer` if it has one."""
        with self._finished(params) as model:
            if not hasattr(model, "save_pretrained"):
                raise UserError(
                    f"a {type(model).__name__} has no `save_pretrained` to write a folder; export a .safetensors file"
                )
            self._write_pretrained(model, folder)
        if save := getattr(getattr(self, "tokenizer", None), "save_pretrained", None):
            save(folder)

    def imported(self, path: Path) -> Floats:
        """Read an exported file or folder."""
        return self._from_state(self._state_in(path))

    def scratch(self) -> Floats:
        flat = self._weights.flat
        return flat if self._weights.moved else flat.numpy()

    def move_to(self, device: str, space: Space, rule: Rule, seed: int) -> Parameters:
        if isinstance(rule, Placement):
            raise UserError("`cma` keeps its parameters on the CPU; unset SEEDSWARM_DEVICE for this run")
        try:
            check_bits(device, rule, space.dtype)
            _full_precision()
            self._weights.move(device)
            return DeviceParameters(space, rule, seed, device)
        except Exception as error:
            raise UserError(f"cannot use the device {device}: {printable(str(error), 200)}") from None

    def _loss_of(self, result: Any, sample: int) -> float:
        """Turn what the loss function returned into a number."""
        return float(result)

    def _size_of(self, sample: int) -> int:
        """How much memory a sample's loss takes, in proportion to others."""
        return 1

    def _frozen_digest(self) -> dict[str, str]:
        return {"frozen weights": self._weights.frozen_digest()}

    def _state_of(self, model: Any) -> dict[str, Any]:
        return dict(model.state_dict())

    def _write_pretrained(self, model: Any, folder: Path) -> None:
        model.save_pretrained(folder)

    def _state_in(self, path: Path) -> dict[str, Any]:
        if path.is_dir():
            return folders.read(path, self._weights.model, self._weights.flat.dtype)
        return dict(safetensors.torch.load_file(path))

    def _from_state(self, state: dict[str, Any]) -> Floats:
        params = self._weights.from_state(state)
        buffers = dict(self._weights.load(params).named_buffers(remove_duplicate=False))
        with torch.no_grad():
            estimated = buffers.keys() & state.keys() and self.__built.buffers.changed_by(self.__call)
        self._weights.check_frozen(state, buffers if estimated else ())
        return params

    @contextmanager
    def _finished(self, params: Floats) -> Iterator[Any]:
        """The model as reports and exports have it: in evaluation mode, with buffers that suit its parameters."""
        buffers, weights = self.__built.buffers, self._weights
        with torch.no_grad(), self.__products(), ExitStack() as stack:
            # A node's own parameters are read-only, and a copy would be one more of the model.
            if isinstance(params, np.ndarray) and not params.flags.writeable:
                stack.enter_context(weights.borrowing(params))
            else:
                weights.load(params)
            try:
                buffers.estimate(self.__call)
                yield weights.model
            finally:
                buffers.restore()

    @property
    def _weights(self) -> Weights:
        return self.__built.weights

    @property
    def __built(self) -> _Built:
        if self.__parts is None:
            raise UserError("this TorchObjective has no model yet; call initial(seed) first")
        return self.__parts

    @contextmanager
    def __evaluating(self) -> Iterator[None]:
        buffers = self.__built.buffers
        try:
            with self.__products():
                yield
        finally:
            buffers.after_loss()

    def __products(self) -> AbstractContextManager[object]:
        return half.WideProducts() if self.__built.widens and self._weights.flat.is_cpu else nullcontext()

    def __scored(self, result: Any, sample: int) -> float | Exception:
        try:
            return self._loss_of(result, sample)
        except Exception as error:
            return error

    def __call(self, sample: int) -> Any:
        # A loss that draws its batch with PyTorch then draws the same one for both sides of a pair.
        torch.default_generator.manual_seed(sample)
        if not self._weights.flat.is_cpu:
            torch.manual_seed(sample)
        return self.__loss(self._weights.model, sample)


def _depends_on_mode(module: Any) -> bool:
    takes_hooks = not isinstance(module, torch.jit.ScriptModule)
    is_dropout = "Dropout" in type(module).__name__
    return takes_hooks and (getattr(module, "track_running_stats", False) or is_dropout)


def _refuse_training(module: Any, inputs: object) -> None:
    if module.training:
        raise UserError(
            f"it runs {type(module).__name__} in training mode, so its figures would not be those of the exported "
            "model; leave model.train() to the loss"
        )


def _full_precision() -> None:
    """Turn off TF32 and other shortcuts, with which a GPU's losses would be far from a CPU's."""
    matmul = torch.backends.cuda.matmul
    matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = False
    matmul.allow_fp16_reduced_precision_reduction = matmul.allow_bf16_reduced_precision_reduction = False
