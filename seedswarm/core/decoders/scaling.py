"""The scaling of an objective's inputs, which a stage's steps may renew. docs/reference/format.md defines the bytes."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Description

_KEEP, _RENEW = b"\0", b"\1"


class RenewedScaling:
    """Reads and writes what precedes each step of a stage that renews its scaling. In any other stage, that is nothing.

    Malformed bytes raise ValueError.
    """

    def __init__(self, description: Description) -> None:
        scaling = description.scaling
        self.values: Floats = np.array(scaling.values if scaling and scaling.renewed else [], np.float64)
        self.age = 0
        """The steps since the values were last renewed, or since the stage began."""

    @property
    def most_bytes(self) -> int:
        return 1 + 4 * len(self.values) if len(self.values) else 0

    def prefix_bytes(self, data: bytes | memoryview) -> int:
        """How many of the first bytes of a step are not the strategy's."""
        return self.most_bytes if data[:1] == _RENEW else min(1, self.most_bytes)

    def prefix(self, values: Floats | None) -> bytes:
        """What precedes a step that brings new values, or with None one that keeps the old."""
        if not self.most_bytes:
            return b""
        return _KEEP if values is None else _RENEW + values.astype("<f4").tobytes()

    def split(self, step: bytes) -> tuple[Floats | None, bytes]:
        """The new values that a step brings, if any, and the strategy's own part of it."""
        length = self.prefix_bytes(step)
        prefix, rest = step[:length], step[length:]
        if not self.most_bytes or prefix == _KEEP:
            return None, rest
        if len(prefix) != self.most_bytes or not self.fits(values := np.frombuffer(prefix, "<f4", offset=1)):
            raise ValueError("a step's scaling is malformed")
        return values.astype(np.float64), rest

    def fits(self, values: Floats) -> bool:
        """Whether a step can carry these values."""
        return values.shape == self.values.shape and bool((np.abs(values) <= np.finfo(np.float32).max).all())

    def advance(self, values: Floats | None) -> None:
        """Take in a step, with the values that it brought."""
        if values is None:
            self.age += 1
        else:
            self.values, self.age = values, 0
