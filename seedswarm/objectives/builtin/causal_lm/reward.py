"""The owner's function that scores a completion."""

from __future__ import annotations

import inspect
import math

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

    def score(self, completion: str, example: Example) -> float:
        """The reward of a completion. Raises UserError, which shows the completion, unless that is a finite number."""
        assert self._function is not None
        try:
            value = self._function(completion, example.fields())
            if hasattr(value, "__float__") and math.isfinite(value):
                return float(value)
            fault = f"it should be one finite number, and is {value!r:.40}"
        except Exception as error:
            fault = describe(error)
        raise UserError(
            f"the reward for {completion!r:.80}, on line {example.line:,} of the data: {printable(fault, 200)}"
        )
