"""`TorchObjective`: a module and its loss, in the form of an objective."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import safetensors.torch
import torch

from seedswarm.errors import UserError, printable
from seedswarm.parameters.moves import Placement, Rule
from seedswarm.parameters.space import Space
from seedswarm.parameters.state import Host, Parameters
from seedswarm.pytorch.device import DeviceParameters, check_bits
from seedswarm.pytorch.seeding import portable
from seedswarm.pytorch.weights import Weights
from seedswarm.util.arrays import Floats
from seedswarm.util.files import digest_path


class TorchObjective(Host):
    """Minimises `loss(model, sample)` over the parameters of `build()` that require a gradient.

    `report(model)` gives figures such as a held-out score. Neither function may change the model.
    """

    exports: ClassVar[tuple[str, ...]] = (".safetensors",)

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
        self.__weights: Weights | None = None

    def initial(self, seed: int) -> Floats:
        """Build the model afresh. The other methods need this to have been called."""
        self.__weights = None
        with portable(seed):
            weights = Weights(self.__build())
        start = weights.gather()
        weights.bind("cpu")
        self.__weights = weights
        return start

    def loss(self, params: Floats, sample: int) -> float:
        with torch.no_grad():
            return float(self.__call(params, sample))

    def gradient(self, params: Floats, sample: int) -> Floats:
        with torch.enable_grad():
            value = self.__call(params, sample)
        if not getattr(value, "requires_grad", False):
            raise UserError(
                'the loss has no gradient; return a differentiable tensor, or leave out probes = "backprop"'
            )
        return self.__built.gradient(value)

    def report(self, params: Floats) -> dict[str, float]:
        if self.__report is None:
            return {}
        with torch.no_grad():
            return {name: float(value) for name, value in self.__report(self.__built.load(params)).items()}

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
        state = self.__built.load(params).state_dict()
        copies = {name: value.to("cpu", copy=True).contiguous() for name, value in state.items()}
        file.write(safetensors.torch.save(copies, {"format": "pt"}))

    def scratch(self) -> Floats:
        flat = self.__built.flat
        return flat if self.__built.moved else flat.numpy()

    def move_to(self, device: str, space: Space, rule: Rule, seed: int) -> Parameters:
        if isinstance(rule, Placement):
            raise UserError("`cma` keeps its parameters on the CPU; unset SEEDSWARM_DEVICE for this run")
        try:
            check_bits(device, rule, space.dtype)
            self.__built.move(device)
            return DeviceParameters(space, rule, seed, device)
        except Exception as error:
            raise UserError(f"cannot use the device {device}: {printable(str(error), 200)}") from None

    def _frozen_digest(self) -> dict[str, str]:
        return {"frozen weights": self.__built.frozen_digest()}

    @property
    def __built(self) -> Weights:
        if self.__weights is None:
            raise UserError("this TorchObjective has no model yet; call initial(seed) first")
        return self.__weights

    def __call(self, params: Floats, sample: int) -> Any:
        model = self.__built.load(params)
        # A loss that draws its batch with PyTorch then draws the same one for both sides of a pair.
        torch.default_generator.manual_seed(sample)
        if self.__built.flat.is_cuda:
            torch.cuda.manual_seed_all(sample)
        return self.__loss(model, sample)
