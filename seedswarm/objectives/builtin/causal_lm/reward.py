"""The owner's function that scores a completion."""

from __future__ import annotations

import inspect
import math
from statistics import fmean

from seedswarm.core.errors import UserError, describe, printable
from seedswarm.objectives.code import Code
from seedswarm.objectives.data.jsonl import Example
from seedswarm.objectives.local import Named, is_file


class Reward:
    def __init__(self, named: Named) -> None:
        if not is_file(named.text):
            raise UserError(f'objective.reward = {named.text!r:.80} should look like "reward.py:score"')
        file, name = named.code()
        code = Code.read(file)
        self.digest = code.digest(name)
        self._function = getattr(code.run(), name, None)
        if not callable(self._function):
            raise UserError(f"objective.reward: {file} has no function named {name}")
        try:
            inspect.signature(self._function).bind("", {})
        except TypeError:
            raise UserError(
                f"objective.reward: {name} should take two arguments, the completion and the example"
            ) from None

    def score(self, completion: str, example: Example) -> float | None:
        """The reward of a completion, or None if the function does not apply to it.

        Raises UserError, which shows the completion, if the function gives anything else but a finite number.
        """
        assert self._function is not None
        try:
            value = self._function(completion, example.fields())
            if value is None:
                return None
            if hasattr(value, "__float__") and math.isfinite(value):
                return float(value)
            fault = f"it should be one finite number, and is {value!r:.40}"
            if isinstance(value, list):
                fault += "; unlike in TRL, the function gets one completion and its example"
        except Exception as error:
            fault = describe(error)
        raise UserError(
            f"the reward for {completion!r:.80}, on {example.place} of the data: {printable(fault, 200)}"
        )


def mean(rewards: list[float | None]) -> float:
    """The mean of the rewards that are not None. Raises UserError if there are none."""
    if not (given := [reward for reward in rewards if reward is not None]):
        raise UserError(f"the reward was None for all {len(rewards):,} examples, so they have no mean")
    return fmean(given)
