"""A descent by BFGS on finite differences, which needs far fewer evaluations than sampling on a smooth loss.

A generation measures the gradient at the mean, and then searches along one line. Its step's memo holds that gradient,
so the curvature follows from the records. See Nocedal and Wright, "Numerical optimization", chapters 3 and 6.
"""

from __future__ import annotations

import math
import struct
from collections import deque
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.core.decoders.cma.decoder import FROM_MEAN, CmaDecoder
from seedswarm.core.decoders.cma.steps import Jump
from seedswarm.core.limits import MAX_STEP_SIZE
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round, single

# The differences to try in turn: their length as a share of the coordinate, and whether they are central.
# The last two are for losses with few digits: in float32, or printed by a program.
DIFFERENCES = ((2e-8, False), (2e-6, True), (2e-4, False), (5e-4, True))
COARSE = 2
# The first step changes no coordinate by more than this share of its size.
FIRST_STEP = 0.1
# BFGS mends an inverse Hessian that is too large far sooner than one that is too small, so the first is this many times
# what the first move suggests.
FIRST_INVERSE = 1e4
# A line search begins at most this many times as far out as the last one ended.
MOST_GROWTH = 10.0
LINE_ROUNDS = 6
# With so many points at once, another round to refine their best costs more time than it saves.
ENOUGH_BREADTH = 5
# A further point on the line must promise this share of what has been gained.
WORTH_A_POINT = 0.1
# A descent is given up after so many generations, and so many more for each coordinate.
BASE_GENERATIONS, GENERATIONS_A_COORDINATE = 40, 12

_MEMO = struct.Struct("<BBdd")
"""The descent's mark, the differences to use next, the loss after the jump, and the unit of the float32 gradient."""
MARK = 1

Ask = Callable[..., Generator[Round, list[Floats], tuple[Round, Floats]]]
"""Takes a round's kind, basis and width, and any other fields. Gives that round, and its losses less the reference."""


@dataclass(frozen=True)
class Memo:
    level: int
    loss: float
    gradient: Floats

    def pack(self) -> bytes:
        unit = float(np.abs(self.gradient).max()) or 1.0
        return _MEMO.pack(MARK, self.level, self.loss, unit) + (self.gradient / unit).astype("<f4").tobytes()

    @classmethod
    def unpack(cls, data: bytes) -> Memo:
        _, level, loss, unit = _MEMO.unpack_from(data)
        return cls(level, loss, np.frombuffer(data, "<f4", offset=_MEMO.size).astype(np.float64) * unit)


class QuasiNewton:
    """One descent. Gradients and curvature count in each coordinate's size."""

    def __init__(self, decoder: CmaDecoder, loss: float) -> None:
        self.first_loss = self.loss = loss
        """At the mean, to the precision of an answer."""
        self.ended = self.converged = False
        self._decoder = decoder
        self._level = COARSE if decoder.description.dtype == "float32" or decoder.settings.dimensions else 0
        self._inverse: Floats | None = None
        self._last: tuple[Floats, Floats] | None = None
        """The last move, and the gradient before it."""
        self._generations = 0
        self._gains: deque[float] = deque(maxlen=3)

    def find(
        self, ask: Ask, parent: Callable[[], float | None], breadth: int
    ) -> Generator[Round, list[Floats], tuple[Jump, float]]:
        """The next step, and the loss that it leads to.

        `parent` gives the parameters' exact loss if they are at the mean. `breadth` points can be evaluated at once.
        """
        level = self._level
        loss, gradient, nearby = yield from self._differentiate(ask, parent)
        if level == 0 and 2 * np.count_nonzero(gradient) <= len(gradient) - self._blocked(gradient).sum():
            # Short differences mostly changed nothing, so the loss may have few digits.
            level = COARSE if self._inverse is None else level
        gradient = Memo.unpack(Memo(level, loss, gradient).pack()).gradient
        vector, slope = self._direction(gradient)
        length, lowest = 0.0, loss
        if slope < 0 and level == self._level:
            length, lowest = yield from self._search_line(ask, vector, loss, slope, breadth)
        if not length and level == self._level:
            gives_up = DIFFERENCES[level][1] and (level > COARSE or self._generations > 3)
            level = len(DIFFERENCES) if gives_up else level + 1
        if nearby[0] < lowest:
            lowest, length, vector = nearby[0], 1.0, nearby[1]
        return Jump(0, length, vector, None, Memo(level, lowest, gradient).pack()), lowest

    def learn(self, jump: Jump, before: Floats) -> None:
        """Take in a step that has moved the mean from `before`."""
        decoder, memo = self._decoder, Memo.unpack(jump.memo)
        self._inverse = self._updated(memo.gradient)
        move = (decoder.mean - before) / decoder.sizes
        self._last = (move, memo.gradient) if memo.level == self._level else None
        self._gains.append(self.loss - memo.loss)
        self.loss, self._level, self._generations = memo.loss, memo.level, self._generations + 1
        still = len(self._gains) == 3 and sum(self._gains) <= decoder.settings.tolerance * abs(memo.loss)
        self.converged = still or memo.level >= len(DIFFERENCES)
        most_generations = BASE_GENERATIONS + GENERATIONS_A_COORDINATE * decoder.count
        self.ended = self.converged or self._generations > most_generations

    def _differentiate(
        self, ask: Ask, parent: Callable[[], float | None]
    ) -> Generator[Round, list[Floats], tuple[float, Floats, tuple[float, Floats]]]:
        """The loss and the gradient at the mean; and the best probe's loss, with the vector that leads to it."""
        decoder, at_parent = self._decoder, parent() is not None
        mean, count = decoder.mean, decoder.count
        if "gradient" in decoder.description.offers and not decoder.settings.dimensions:
            _, slopes = yield from ask(Kind.GRADIENT, FROM_MEAN, count)
            if np.isfinite(slopes).all():
                exact = parent() if at_parent else None
                if exact is None:
                    _, (error,) = yield from ask(Kind.SIDES, FROM_MEAN, 1, reference=self.loss)
                    exact = self.loss + float(error)
                return exact, slopes * decoder.sizes * math.isfinite(exact), (math.inf, mean)
        share, central = DIFFERENCES[self._level]
        lengths = share * np.maximum(np.abs(mean), FIRST_STEP * decoder.sizes)
        backwards = decoder.high - mean < np.minimum(lengths, mean - decoder.low)
        vector = singles(np.where(backwards, -lengths, lengths))
        fields: dict[str, Any] = {"first": int(at_parent), "vector": tuple(vector.tolist()), "sigma": 1.0}
        signs = (1, -1) if central else (1,)
        width, reference = len(signs) * count + (0 if at_parent else 1), self.loss
        for _ in range(2):
            round, losses = yield from ask(Kind.SIDES, FROM_MEAN, width, reference=reference, **fields)
            base = (parent() or 0.0) - reference if at_parent else float(losses[0])
            if not math.isfinite(base):
                return math.inf, np.zeros(count), (math.inf, mean)
            changes = (losses if at_parent else losses[1:]) - single(min(base, 1e38))
            # Answers are float32, so a reference that is far off drowns the differences.
            if abs(base) < 1e4 * np.abs(changes).max():
                break
            reference += base
        loss = parent() if at_parent else round.reference + base
        moves = np.concatenate([decoder.confined(mean + sign * vector) - mean for sign in signs])
        sound = np.isfinite(changes)
        rises, runs = (np.where(sound, each, 0).reshape(-1, count) for each in (changes, moves))
        rise, run = (rises[0] - rises[1], runs[0] - runs[1]) if central else (rises[0], runs[0])
        gradient = np.divide(rise, run, out=np.zeros(count), where=run != 0) * decoder.sizes
        best, towards = int(changes.argmin()), np.zeros(count)
        towards[best % count] = vector[best % count] * (-1 if best >= count else 1)
        assert loss is not None
        return loss, gradient, (loss + float(changes[best]), towards)

    def _blocked(self, gradient: Floats) -> NDArray[np.bool_]:
        """Which coordinates lie on a bound that the descent would cross."""
        mean, low, high = self._decoder.mean, self._decoder.low, self._decoder.high
        return ((mean <= low) & (gradient >= 0)) | ((mean >= high) & (gradient <= 0))

    def _updated(self, gradient: Floats) -> Floats | None:
        """The inverse Hessian, once it has taken in the change of the gradient over the last move."""
        if self._last is None:
            return self._inverse
        move, change = self._last[0], np.where(self._last[0] != 0, gradient - self._last[1], 0.0)
        with np.errstate(all="ignore"):
            if not (curvature := float(move @ change)) > 0:
                return self._inverse
            inverse = self._inverse
            if inverse is None:
                inverse = np.eye(len(move)) * (FIRST_INVERSE * (move @ move) / curvature)
            pulled = inverse @ change
            cross = np.outer(pulled, move) / curvature
            along = np.outer(move, move) * ((1 + change @ pulled / curvature) / curvature)
            updated = inverse - cross - cross.T + along
        return updated if np.isfinite(updated).all() else self._inverse

    def _direction(self, gradient: Floats) -> tuple[Floats, float]:
        """The vector to search along, and the loss's slope along it."""
        held, inverse, sizes = self._blocked(gradient), self._updated(gradient), self._decoder.sizes
        downhill = np.where(held, 0.0, -gradient)
        if not downhill.any():
            return downhill, 0.0
        with np.errstate(all="ignore"):
            while inverse is not None:
                direction = _restricted(inverse, held) @ downhill * ~held
                if not (self._blocked(-direction) & ~held).any():
                    break
                held = held | self._blocked(-direction)
            if inverse is None or not 0 < direction @ downhill < math.inf:
                direction = FIRST_STEP * downhill / np.abs(downhill).max()
            elif self._last:
                longest = MOST_GROWTH * np.abs(self._last[0]).max()
                direction = direction * min(1.0, longest / np.abs(direction).max() or 1.0)
            vector = singles(direction * sizes)
            return vector, float(gradient @ (vector / sizes))

    def _search_line(
        self, ask: Ask, vector: Floats, loss: float, slope: float, breadth: int
    ) -> Generator[Round, list[Floats], tuple[float, float]]:
        """The best length that was found, which is zero if none was better, and its loss."""
        tried, guess = {0.0: 0.0}, 1.0
        for _ in range(LINE_ROUNDS):
            lengths = {single(guess * 2.0 ** ((place + 1) // 2 * (-1) ** place)) for place in range(breadth)}
            if not (points := tuple((0, length) for length in sorted(lengths - tried.keys()))):
                break
            fields = {"points": points, "vector": tuple(vector.tolist()), "reference": loss}
            _, changes = yield from ask(Kind.POINTS, FROM_MEAN, len(points), **fields)
            tried |= dict(zip((length for _, length in points), changes.tolist(), strict=True))
            bracketed = min(tried, key=tried.__getitem__) not in (0.0, max(tried))
            if (breadth >= ENOUGH_BREADTH and bracketed) or not (guess := _next_length(tried, slope)):
                break
        best = min(tried, key=lambda length: (tried[length], length))
        return best, loss + tried[best]


def _restricted(inverse: Floats, held: NDArray[np.bool_]) -> Floats:
    """The inverse Hessian of the coordinates that are not held: a Schur complement."""
    rows = inverse[held]
    return inverse - rows.T @ np.linalg.pinv(rows[:, held]) @ rows if held.any() else inverse


def _next_length(tried: dict[float, float], slope: float) -> float:
    """The lowest point of a parabola through what is known, or zero if that promises too little."""
    lengths = sorted(tried)
    place = min(range(len(lengths)), key=lambda place: tried[lengths[place]])
    best, gain = lengths[place], -tried[lengths[place]]
    if 0 < place < len(lengths) - 1 and math.isfinite(tried[lengths[place + 1]] + tried[lengths[place - 1]]):
        before, after = lengths[place - 1], lengths[place + 1]
        left, right = (-gain - tried[before]) / (best - before), (tried[after] + gain) / (after - best)
        bend = (right - left) / (after - before)
        lowest = (before + best) / 2 - left / (2 * bend) if bend > 0 else best
    elif place and place < len(lengths) - 1:
        return 0.0
    else:
        known = lengths[max(place, 1)]
        bend = (tried[known] - slope * known) / (known * known)
        lowest = -slope / (2 * bend) if bend > 0 else math.inf
        if not place:
            return min(max(lowest, known * (1e-3 if math.isfinite(bend) else 0.03)), known / 2)
        if lowest > 2 * best:
            return min(lowest, 16 * best)
    return lowest if bend * (lowest - best) ** 2 > WORTH_A_POINT * gain else 0.0


def singles(vector: Floats) -> Floats:
    """Round to float32, as the wire does."""
    return np.clip(vector, -MAX_STEP_SIZE, MAX_STEP_SIZE).astype(np.float32).astype(np.float64)
