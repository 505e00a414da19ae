"""Tunes a Hugging Face causal language model on a file of examples: on its completions, or on a reward."""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from contextlib import nullcontext
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.noise.rank_one import Factors
from seedswarm.core.arrays import Floats, blocks
from seedswarm.core.errors import UserError, describe, printable
from seedswarm.core.settings import checked
from seedswarm.objectives.data import batches, jsonl
from seedswarm.objectives.local import Named
from seedswarm.util import extras

extras.require("the objective causal_lm", "lm", "torch", "transformers")

import transformers  # noqa: E402

from seedswarm.objectives.builtin.causal_lm import adapters, checks, layers, pretrained, tokens  # noqa: E402
from seedswarm.objectives.builtin.causal_lm.generation import can_cache, greedy  # noqa: E402
from seedswarm.objectives.builtin.causal_lm.likelihood import cross_entropy  # noqa: E402
from seedswarm.objectives.builtin.causal_lm.reward import Reward, mean  # noqa: E402
from seedswarm.objectives.builtin.causal_lm.tokens import Tokens  # noqa: E402
from seedswarm.pytorch import TorchObjective, half  # noqa: E402

MAX_BATCH = 1 << 10
MAX_LENGTH = 1 << 15
MAX_RANK = 1 << 9
# A report generates for as many prompts at a time as a usual unit does.
REPORT_ROWS = 32
SHOWN_COMPLETIONS = 5

_Patterns = Annotated[list[Annotated[str, Field(max_length=200)]], Field(min_length=1, max_length=64)]
_T = TypeVar("_T")


class CausalLM(TorchObjective):
    """Minimises the mean cross-entropy of the completions' tokens, on a batch that the sample draws.

    With a `reward`, the objective is a `RewardedLM`.
    """

    local: ClassVar[tuple[str, ...]] = ("model", "data", "reward")
    named: ClassVar[tuple[str, ...]] = ("model", "reward")
    # A report should take no longer than some generations.
    _most_held_out: ClassVar[int] = 256

    def __new__(cls, **keys: Any) -> CausalLM:
        return super().__new__(RewardedLM if keys.get("reward") and cls is CausalLM else cls)

    @checked
    def __init__(
        self,
        *,
        model: Named,
        data: str,
        reward: Named | None = None,
        batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] | None = None,
        length: Annotated[int, Field(ge=2, le=MAX_LENGTH)] = 256,
        max_new_tokens: Annotated[int, Field(ge=1, le=MAX_LENGTH)] | None = None,
        holdout: Annotated[float, Field(gt=0, lt=1)] = 0.1,
        train: _Patterns | None = None,
        lora: Annotated[int, Field(ge=1, le=MAX_RANK)] | None = None,
        dtype: Literal["float32", "bfloat16", "float16"] = "float32",
    ) -> None:
        super().__init__(self._load_model, self._batch_result, self._held_out_figures)
        if max_new_tokens and not reward:
            raise UserError("objective.max_new_tokens is for generating, which needs objective.reward")
        if lora:
            extras.require("objective.lora", "lm", "peft")
        self._source, self._patterns, self._rank = pretrained.Pretrained(model), train, lora
        self._dtype, self._batch = dtype, batch or (4 if reward else 8)
        self._new_tokens = (max_new_tokens or 32) if reward else 0
        self._reward = reward and Reward(reward)
        examples = list(jsonl.read(Path(data), prompts=reward is not None))
        if len(examples) < 2:
            raise UserError(
                f"{data} has {len(examples)} examples; it needs one to train on and one to hold out"
            )
        window = getattr(self._source.config(), "max_position_embeddings", None) or -1
        if window < 0:
            window = 2 * MAX_LENGTH
        if self._new_tokens >= window:
            raise UserError(
                f"objective.max_new_tokens = {self._new_tokens:,} leaves no room for a prompt in the model's "
                f"{window:,} positions"
            )
        self.tokenizer = self._source.tokenizer()
        self._turn_end = self._end_of_turn()
        # The last new token is never read, so needs no position.
        length = min(length, window - max(0, self._new_tokens - 1))
        self._examples = [self._tokenized(example, length, data) for example in examples]
        count = min(max(1, round(holdout * len(examples))), len(examples) - 1, self._most_held_out)
        held = set(_spread(list(range(len(examples))), count))
        self.held_out = [self._examples[i] for i in sorted(held)]
        self._training = [each for i, each in enumerate(self._examples) if i not in held]

    def digests(self) -> dict[str, str]:
        """Digest the examples' tokens, those that end an answer, and the frozen weights.

        Tokens stand for the file and the tokenizer together, however the file was saved.
        """
        state = hashlib.sha256()
        for each in self._examples:
            state.update(np.array([len(each.ids), each.given, *each.ids], "<i4").data)
            state.update(each.example.record.encode())
        stops = hashlib.sha256(np.array(self._stops, "<i4").data)
        return {"data": state.hexdigest(), "stop tokens": stops.hexdigest()} | self._frozen_digest()

    def tensor_scales(self, found: list[float]) -> list[float]:
        own = adapters.scales(self._weights.model)
        return [own.get(value, scale) for value, scale in zip(self._weights.trained, found, strict=True)]

    def rank_one_losses(
        self, params: Floats, factors: Factors, sample: int
    ) -> list[float | Exception] | None:
        # PEFT rebuilds adapted experts in each pass, and under vmap would stop half way.
        if self._rank and self._weights.model.active_peft_config.target_parameters:
            return None
        return super().rank_one_losses(params, factors, sample)

    def _end_of_turn(self) -> int | None:
        return tokens.end_of_turn(self.tokenizer)

    def _check_roles(self, example: jsonl.Example) -> None:
        tokens.check_roles(self.tokenizer, example.prompt)

    def _tokenized(self, example: jsonl.Example, length: int, path: str) -> Tokens:
        try:
            self._check_roles(example)
            if self._reward:
                return tokens.of_prompt(self.tokenizer, example, length)
            return tokens.of_pair(self.tokenizer, example, length, self._turn_end)
        except ValueError as error:
            raise UserError(f"{path}, {example.place}: {error}") from None

    def _load_model(self) -> Any:
        model, missing = self._source.model(self._dtype)
        with half.WideProducts() if half.slow_here(model) else nullcontext():
            return self._ready(model, missing)

    def _ready(self, model: Any, missing: list[str]) -> Any:
        """The model, once checked, with its stop tokens, its frozen weights and any adapters."""
        if fault := self._fault_of(model, missing):
            raise UserError(f"objective.model: {self._source.source.text} cannot be tuned: {fault}")
        usual = model.generation_config.eos_token_id
        ends = [*(usual if isinstance(usual, list) else [usual]), self.tokenizer.eos_token_id, self._turn_end]
        self._stops = sorted({end for end in ends if end is not None})
        # An export then stops where it was taught to.
        model.generation_config.eos_token_id = self._stops or None
        self._prepare(model)
        if not self._rank:
            return model
        linear = {
            name: each for name, each in layers.linear_layers(model).items() if each.weight.requires_grad
        }
        stacks = [name for name, value in self._expert_stacks(model).items() if value.requires_grad]
        return adapters.added(model, self._rank, self._adaptable(model, linear), stacks)

    def _fault_of(self, model: Any, missing: list[str]) -> str | None:
        if missing:
            return f"its files lack {len(missing):,} of its weights, such as {missing[0]}, so those would be random"
        try:
            return checks.fault_of(model)
        except Exception as error:
            return f"it fails on plain text, with {printable(describe(error), 200)}"

    def _expert_stacks(self, model: Any) -> dict[str, Any]:
        return layers.expert_stacks(model)

    def _adaptable(self, model: Any, linear: dict[str, Any]) -> dict[str, Any]:
        return adapters.adaptable(model, linear)

    def _prepare(self, model: Any) -> None:
        if self._patterns:
            layers.train_only(model, self._patterns)

    def _drawn(self, sample: int) -> list[Tokens]:
        return [self._training[place] for place in batches.batch(sample, self._batch, len(self._training))]

    def _batch_result(self, model: Any, sample: int) -> Any:
        return cross_entropy(model, self._drawn(sample), self._batch)

    def _held_out_figures(self, model: Any) -> dict[str, Any]:
        loss = cross_entropy(model, self.held_out, self._batch)
        return {"loss": loss, "perplexity": loss.exp()}

    def _size_of(self, sample: int) -> int:
        return max(len(each.ids) for each in self._drawn(sample)) + self._new_tokens

    def _state_of(self, model: Any) -> dict[str, Any]:
        """With `lora`, the adapters alone, under PEFT's names."""
        state = super()._state_of(model)
        if not self._rank:
            return state
        return {adapters.saved_name(name): value for name, value in state.items() if "lora_" in name}

    def _write_pretrained(self, model: Any, folder: Path) -> None:
        if self._rank:
            adapters.save(model, folder)
        else:
            super()._write_pretrained(model, folder)

    def _state_in(self, path: Path) -> dict[str, Any]:
        state = adapters.read(path) if self._rank and path.is_dir() else super()._state_in(path)
        if unknown := state.keys() - map(adapters.saved_name, self._weights.model.state_dict()):
            hint = "" if path.is_dir() else "; if transformers saved it, name its folder"
            raise ValueError(f"this run's model has no place for its {min(unknown)}{hint}")
        return state

    def _from_state(self, state: dict[str, Any]) -> Floats:
        names = {adapters.saved_name(name): name for name in self._weights.model.state_dict()}
        return super()._from_state({names.get(name, name): value for name, value in state.items()})


class RewardedLM(CausalLM):
    """Maximises the mean reward of the model's greedy completions, on a batch of prompts that the sample draws."""

    _most_held_out = 128
    _reward: Reward
    gradient: Callable[..., Floats] | None = None  # type: ignore[assignment]

    def digests(self) -> dict[str, str]:
        return super().digests() | {"reward": self._reward.digest}

    def sample_completions(self, params: Floats) -> list[dict[str, object]]:
        """Some held-out prompts, each with its completion and reward."""
        examples = _spread(self.held_out, min(SHOWN_COMPLETIONS, len(self.held_out)))
        with self._finished(params) as model:
            texts = self._decoded(self._generate(model, examples))
        score = self._reward.score
        return [
            {"prompt": each.example.question, "completion": text, "reward": score(text, each.example)}
            for each, text in zip(examples, texts, strict=True)
        ]

    def _prepare(self, model: Any) -> None:
        # Changing the embeddings or the norms as much as the rest would only garble the text.
        matrices = [*(f"{name}.weight" for name in layers.linear_layers(model)), *self._expert_stacks(model)]
        layers.train_only(model, self._patterns or matrices)
        # Given a slice, as of the last tokens, PyTorch reads a frozen layer's weights once for every row.
        model.get_output_embeddings().register_forward_pre_hook(lambda layer, given: given[0].contiguous())
        self._cached = can_cache(model)
        # An export then generates as training did.
        model.generation_config = transformers.GenerationConfig(
            do_sample=False,
            max_new_tokens=self._new_tokens,
            bos_token_id=model.generation_config.bos_token_id,
            eos_token_id=self._stops or None,
            pad_token_id=next(iter(self._stops), None),
        )

    def _batch_result(self, model: Any, sample: int) -> Any:
        return self._generate(model, self._drawn(sample))

    def _loss_of(self, result: Any, sample: int) -> float:
        return -mean(self._rewards(result, self._drawn(sample)))

    def _held_out_figures(self, model: Any) -> dict[str, Any]:
        ordered, rewards = sorted(self.held_out, key=lambda each: each.given), []
        for block in blocks(len(ordered), REPORT_ROWS):
            rewards += self._rewards(self._generate(model, ordered[block]), ordered[block])
        return {"reward": mean(rewards)}

    def _generate(self, model: Any, examples: list[Tokens]) -> Any:
        return greedy(model, [each.ids for each in examples], self._new_tokens, self._stops, self._cached)

    def _decoded(self, generated: Any) -> list[str]:
        rows = (list(takewhile(lambda token: token not in self._stops, row)) for row in generated.tolist())
        return [self.tokenizer.decode(row, skip_special_tokens=True) for row in rows]

    def _rewards(self, generated: Any, examples: list[Tokens]) -> list[float | None]:
        texts = self._decoded(generated)
        return [self._reward.score(text, each.example) for text, each in zip(texts, examples, strict=True)]


def _spread(items: list[_T], count: int) -> list[_T]:
    """So many of the items, evenly spaced, since files are often sorted."""
    return [items[(2 * i + 1) * len(items) // (2 * count)] for i in range(count)]
