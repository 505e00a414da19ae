"""The start, bounds and scale of a problem: the map from the search's position to parameters."""

from __future__ import annotations

import hashlib
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from seedswarm.core.arrays import Floats, blocks, flush
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_COORDINATE, MAX_PARAMETERS, MAX_STEP_SIZE, MIN_STEP_SIZE

# Without a scale, a large change is this many times the start.
START_SIZES = 5.0
# But it is the whole box, if that is at most this many times as much again.
WIDEST_BOX = 200.0


def digest(*arrays: Floats) -> str:
    """SHA-256 of the arrays' little-endian bytes."""
    state = hashlib.sha256()
    for array in arrays:
        state.update(np.ascontiguousarray(array, array.dtype.newbyteorder("<")).data)
    return state.hexdigest()


class Space:
    """Maps the search's position to parameters.

    Without bounds or a scale the two are the same. With either, the position is the distance from the start, in
    units of the scale. A later stage begins elsewhere than at the start, so its bounds need not hold that.
    """

    def __init__(
        self,
        start: ArrayLike,
        bounds: tuple[ArrayLike, ArrayLike] | None = None,
        scale: ArrayLike | None = None,
        integers: ArrayLike | None = None,
        starts_inside: bool = True,
        copy: bool = True,
    ) -> None:
        checked = _checked_start(start, copy)
        self.count, self.dtype = len(checked), checked.dtype
        self._start: Floats | Path | None = checked
        self.scaled = bounds is not None or scale is not None or integers is not None
        self._has_own_scale = scale is not None
        self.integers = None if integers is None else self._vector(integers, "integrality") != 0
        """Which parameters are rounded to whole numbers."""
        if not self.scaled:
            return
        lower, upper = (-np.inf, np.inf) if bounds is None else bounds
        self._lower, self._upper = self._vector(lower, "lower bound"), self._vector(upper, "upper bound")
        _require(self._lower <= self._upper, "has a lower bound above its upper one")
        if starts_inside:
            _require((self._lower <= self.start) & (self.start <= self._upper), "starts outside its bounds")
        width = self._upper - self._lower
        usable = (width <= MAX_STEP_SIZE) & (width > 0)
        self._scale = self._vector(np.where(usable, width, 1) if scale is None else scale, "scale")
        _require(
            (self._scale >= MIN_STEP_SIZE) & (self._scale <= MAX_STEP_SIZE), "needs a scale of 1e-18 to 1e18"
        )
        self._reach = [flush((bound - self.start) / self._scale) for bound in (self._lower, self._upper)]

    def _vector(self, values: ArrayLike, name: str) -> Floats:
        array = np.asarray(values, self.start.dtype)
        if array.shape not in ((), (1,), self.start.shape):
            raise UserError(f"the {name} has shape {array.shape}, but there are {len(self.start)} parameters")
        return flush(np.broadcast_to(array, self.start.shape))

    @property
    def start(self) -> Floats:
        assert self._start is not None
        return np.fromfile(self._start, self.dtype) if isinstance(self._start, Path) else self._start

    def park(self, path: Path | None) -> None:
        """Move the start out of memory: into a file, or with no path for good. A scaled space keeps it."""
        if not self.scaled:
            if path:
                path.write_bytes(self.start.data)
            self._start = path

    def origin(self) -> Floats:
        """The position before the first step."""
        return np.zeros_like(self.start) if self.scaled else self.start

    def begin(self, position: Floats) -> None:
        """Write the origin into `position`."""
        if not isinstance(self._start, Path):
            position[:] = self.origin()
            return
        with self._start.open("rb") as file:
            if file.readinto(position.data) != position.nbytes:
                raise UserError(f"{self._start} was cut short while this node ran; start the node again")

    def vectors(self) -> tuple[Floats, ...]:
        """A scaled space's vectors: the start, the scale, the parameters' two bounds and the position's two."""
        return self.start, self._scale, self._lower, self._upper, *self._reach

    def confine(self, position: Floats) -> None:
        """Clip a position to the bounds, so that it cannot wander where they would hide every probe."""
        if self.scaled:
            _clip(position, *self._reach)

    def to_parameters(self, positions: Floats) -> None:
        """Turn one position, or rows of them, into parameters in place."""
        if self.scaled:
            positions[...] = flush(self.start + self._scale * positions)
            self.clip(positions)
            if self.integers is not None:
                np.copyto(positions, np.rint(positions) + 0, where=self.integers)

    def position_of(self, parameters: Floats) -> Floats:
        """The position whose parameters are nearest to these, but for rounding."""
        return flush((parameters - self.start) / self._scale) if self.scaled else flush(parameters)

    def clip(self, parameters: Floats) -> None:
        """Bring parameters, or rows of them, within the bounds in place."""
        if self.scaled:
            _clip(parameters, self._lower, self._upper)

    def to_slopes(self, gradient: Floats) -> Floats:
        """The gradient with respect to the position."""
        return gradient * self._scale if self.scaled else gradient

    def digests(self) -> dict[str, str]:
        limits = {"bounds": digest(self._lower, self._upper, self._scale)} if self.scaled else {}
        whole = {} if self.integers is None else {"integers": digest(self.integers.astype(self.dtype))}
        return {"start": digest(self.start), **limits, **whole}

    def scales(self) -> Floats:
        """How far each parameter moves for one unit of the position."""
        return self._scale.astype(np.float64) if self.scaled else np.ones(self.count)

    def sizes_by_start(self) -> Floats:
        """A large change of each parameter, if a start that is small says that the parameter is.

        That holds for the constants of a model, such as rates, and not for weights. A box or a scale still comes first.
        """
        low, high, sizes = self.extents()
        start = np.abs(self.start.astype(np.float64))
        own = np.clip(START_SIZES * start / self.scales(), MIN_STEP_SIZE, sizes)
        is_known = self._has_own_scale | (start == 0) | (high - low <= 1.01 * sizes)
        return np.where(is_known, sizes, own) * self.scales()

    def extents(self) -> tuple[Floats, Floats, Floats]:
        """The position's two bounds, and the size of a large change in it.

        A box says what a large change is, unless it dwarfs the start: it may then only stand for "no limit".
        """
        low, high = np.array(self._reach if self.scaled else [[-np.inf], [np.inf]]) * np.ones(self.count)
        start = np.abs(self.start.astype(np.float64))
        size = np.where((start == 0) | (start > 1e-3), np.maximum(start, 1.0), 10 * start)
        usual = size * START_SIZES / self.scales()
        rounded = np.exp2(np.rint(np.log2(usual / START_SIZES))) * START_SIZES
        sizes = np.where(high - low <= WIDEST_BOX * usual, high - low, rounded)
        sizes = np.ones(self.count) if self._has_own_scale else np.clip(sizes, MIN_STEP_SIZE, MAX_STEP_SIZE)
        # A little wider, so that a position on its bound gives a parameter exactly on its own.
        reach = np.clip(
            np.array([low, high]) * (1 + 4 * float(np.finfo(self.dtype).eps)), -MAX_COORDINATE, MAX_COORDINATE
        )
        return reach[0], reach[1], sizes


def _clip(values: Floats, lower: Floats, upper: Floats) -> None:
    """Clip in place. Unlike `np.clip`, comparisons leave no doubt about the sign of a zero."""
    np.copyto(values, lower, where=values < lower)
    np.copyto(values, upper, where=values > upper)


def _checked_start(start: ArrayLike, copy: bool) -> Floats:
    array = np.asarray(start)
    if array.dtype.kind not in "fiu" or array.ndim != 1 or not 0 < len(array) <= MAX_PARAMETERS:
        raise UserError(
            f"the starting vector must be one row of 1 to {MAX_PARAMETERS:,} real numbers, "
            f"not {array.dtype} of shape {array.shape}"
        )
    checked: Floats = array.astype(np.float32 if array.dtype == np.float32 else np.float64, copy=copy)
    for block in blocks(len(checked)):
        _require(np.isfinite(checked[block]), "starts as NaN or infinity", block.start)
        checked[block] = flush(checked[block])
    return checked


def _require(holds: ArrayLike, complaint: str, first: int = 0) -> None:
    if not np.all(holds):
        raise UserError(f"parameter {first + np.argmin(holds)} {complaint}")
