"""Fine-tunes a Hugging Face causal language model on a JSON Lines file."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field, validate_call

from seedswarm.errors import UserError, printable
from seedswarm.objectives.data import batches, jsonl
from seedswarm.objectives.local import Named
from seedswarm.util import extras

extras.require("the objective causal_lm", "lm", "torch", "transformers")

import torch  # noqa: E402
import transformers  # noqa: E402

from seedswarm.pytorch import TorchObjective  # noqa: E402

MAX_BATCH = 1 << 10
MAX_LENGTH = 1 << 15
# A pass holds logits for every word of the vocabulary at each of this many tokens, or of one example.
PASS_TOKENS = 512
# A report should take no longer than some generations.
MAX_HELD_OUT = 256


@dataclass(frozen=True)
class _Tokens:
    ids: NDArray[np.int32]
    given: int
    """How many of `ids` are the prompt."""


class CausalLM(TorchObjective):
    """Minimises the mean cross-entropy of the completions' tokens, on a batch that the sample draws."""

    local: ClassVar[tuple[str, ...]] = ("model", "data")
    named: ClassVar[tuple[str, ...]] = ("model",)

    @validate_call(config=ConfigDict(strict=True, allow_inf_nan=False))
    def __init__(
        self,
        *,
        model: Named,
        data: str,
        batch: Annotated[int, Field(ge=1, le=MAX_BATCH)] = 8,
        length: Annotated[int, Field(ge=2, le=MAX_LENGTH)] = 256,
        holdout: Annotated[float, Field(gt=0, lt=1)] = 0.1,
        train: Annotated[list[Annotated[str, Field(max_length=200)]], Field(min_length=1, max_length=64)]
        | None = None,
        dtype: Literal["float32", "bfloat16", "float16"] = "float32",
    ) -> None:
        super().__init__(self._load_model, self._batch_loss, self._held_out_loss)
        self._source, self._patterns, self._dtype, self._batch = model, train, dtype, batch
        examples = list(jsonl.read(Path(data)))
        if len(examples) < 2:
            raise UserError(
                f"{data} has {len(examples)} examples; it needs one to train on and one to hold out"
            )
        transformers.logging.disable_progress_bar()
        config, tokenizer = self._load(transformers.AutoConfig), self._load(transformers.AutoTokenizer)
        length = min(length, getattr(config, "max_position_embeddings", None) or length)
        self._examples = [_tokenize(tokenizer, example, length, data) for example in examples]
        # Files are often sorted, so the held-out examples are spread through it.
        count = min(max(1, round(holdout * len(examples))), len(examples) - 1, MAX_HELD_OUT)
        held = {(2 * i + 1) * len(examples) // (2 * count) for i in range(count)}
        self._held_out = [self._examples[i] for i in sorted(held)]
        self._training = [tokens for i, tokens in enumerate(self._examples) if i not in held]

    def digests(self) -> dict[str, str]:
        """Digest the examples' tokens and the frozen weights.

        Tokens stand for the file and the tokenizer together, however the file was saved.
        """
        state = hashlib.sha256()
        for tokens in self._examples:
            state.update(np.array([len(tokens.ids), tokens.given, *tokens.ids], "<i4").data)
        return {"data": state.hexdigest()} | self._frozen_digest()

    def _load(self, kind: Any, **options: object) -> Any:
        folder, name = self._source.path(), self._source.text
        try:
            return kind.from_pretrained(
                str(folder) if folder.is_dir() else name, trust_remote_code=False, **options
            )
        except (OSError, ValueError) as error:
            # The library's message would advise an option that is not on offer.
            if "trust_remote_code" in str(error):
                raise UserError(
                    f"objective.model: {name} needs code of its own, which is never run"
                ) from None
            what = (
                f"the folder {folder}"
                if folder.is_dir()
                else f"{name}, which is no folder, from the Hugging Face Hub"
            )
            raise UserError(f"objective.model: cannot load {what}: {printable(str(error), 250)}") from None

    def _load_model(self) -> Any:
        # Other formats of weights are pickles, which can run code.
        model = self._load(
            transformers.AutoModelForCausalLM, use_safetensors=True, dtype=getattr(torch, self._dtype)
        )
        if self._patterns:
            model.requires_grad_(False)
        named = dict(model.named_parameters(remove_duplicate=False))
        for pattern in self._patterns or ():
            if not (matches := [value for name, value in named.items() if fnmatchcase(name, pattern)]):
                example = list(named)[len(named) // 2]
                raise UserError(
                    f"objective.train: {pattern!r} matches no parameter; their names are like {example}"
                )
            for value in matches:
                value.requires_grad_(True)
        return model

    def _batch_loss(self, model: Any, sample: int) -> Any:
        drawn = [self._training[place] for place in batches.batch(sample, self._batch, len(self._training))]
        return _cross_entropy(model, drawn, self._batch)

    def _held_out_loss(self, model: Any) -> dict[str, Any]:
        loss = _cross_entropy(model, self._held_out, self._batch)
        return {"loss": loss, "perplexity": loss.exp()}


def _tokenize(tokenizer: Any, example: jsonl.Example, length: int, path: str) -> _Tokens:
    """Tokenize an example. The prompt is tokenized alone, as it will be when the model is used."""
    prompt, place = example.prompt, f"{path}, line {example.line:,}"
    if isinstance(prompt, list):
        if not tokenizer.chat_template:
            raise UserError(f'{place}: this model has no chat template; use "prompt" and "completion"')
        prompt = tokenizer.apply_chat_template(prompt, tokenize=False, add_generation_prompt=True)
    given = tokenizer(prompt, add_special_tokens=False, verbose=False).input_ids
    # Some models expect a first token of their own, which a chat template brings with it.
    if not isinstance(example.prompt, list) and (marks := tokenizer("").input_ids)[:1] == [
        tokenizer.bos_token_id
    ]:
        given = marks[:1] + given
    ids = given + tokenizer(example.completion, add_special_tokens=False, verbose=False).input_ids
    # A model that is to answer must also learn where to stop.
    if example.prompt and tokenizer.eos_token_id is not None:
        ids.append(tokenizer.eos_token_id)
    tokens = _Tokens(np.array(ids[:length], np.int32), max(1, len(given)))
    if len(given) >= length:
        raise UserError(
            f"{place}: its prompt takes all {length:,} tokens; shorten it, or raise objective.length"
        )
    if len(ids) <= tokens.given:
        raise UserError(f"{place}: it is too short to predict anything from; it needs two tokens")
    return tokens


def _cross_entropy(model: Any, examples: list[_Tokens], batch: int) -> Any:
    """The mean cross-entropy of the completions' tokens.

    No pass is larger than a batch, so a report takes no more memory than training.
    """
    rows = max(1, min(batch, PASS_TOKENS // max(len(tokens.ids) for tokens in examples)))
    total = sum(_summed(model, examples[at : at + rows]) for at in range(0, len(examples), rows))
    return total / sum(len(tokens.ids) - tokens.given for tokens in examples)


def _summed(model: Any, examples: list[_Tokens]) -> Any:
    """The summed cross-entropy of the completions' tokens, in one pass.

    Padding comes last, where a causal model's earlier tokens cannot see it.
    """
    ids = np.zeros((len(examples), max(len(tokens.ids) for tokens in examples)), np.int64)
    scored = np.zeros(ids.shape, bool)
    for row, tokens in enumerate(examples):
        ids[row, : len(tokens.ids)], scored[row, tokens.given : len(tokens.ids)] = tokens.ids, True
    inputs, wanted = (torch.from_numpy(array).to(model.device) for array in (ids, scored[:, 1:]))
    mask = torch.ones_like(inputs[:, :-1])
    logits = model(input_ids=inputs[:, :-1], attention_mask=mask, use_cache=False).logits[wanted]
    each = torch.nn.functional.cross_entropy(logits.float(), inputs[:, 1:][wanted], reduction="none")
    # Summing in float64 keeps the small difference within a mirrored pair.
    return each.double().sum()
