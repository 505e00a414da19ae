"""The usual test functions. Each has its minimum, zero, at `optimum`."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from functools import cached_property
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from seedswarm.core.arithmetic.noise.philox import normal
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_PARAMETERS
from seedswarm.core.settings import checked

# Keeps the optimum, and its square, within float32.
MAX_SHIFT = 1e12
MAX_WAIT_SECONDS = 3600
# `losses` takes this much of a batch at a time, so that its temporaries stay in cache.
BLOCK_BYTES = 1 << 16
# Noise streams that are apart from each other and from stream 0, which a start is likely to use.
SHIFT_STREAM, NOISE_STREAM = 1, 2


class Function(ABC):
    """A function of the offset from an optimum that lies at `shift` times a fixed normal vector.

    With `noise`, each sample moves the optimum and adds to the loss, both by that standard deviation.
    Noise that was only added would cancel within a mirrored pair.
    """

    local: ClassVar[tuple[str, ...]] = ()
    default_shift: ClassVar[float] = 1.0
    unshifted_optimum: ClassVar[float] = 0.0
    min_dimensions: ClassVar[int] = 1

    @checked
    def __init__(
        self,
        *,
        dimensions: Annotated[int, Field(ge=1, le=MAX_PARAMETERS)] = 100,
        shift: Annotated[float, Field(ge=-MAX_SHIFT, le=MAX_SHIFT)] | None = None,
        noise: Annotated[float, Field(ge=0, le=MAX_SHIFT)] = 0.0,
        dtype: Literal["float64", "float32"] = "float64",
        wait: Annotated[float, Field(ge=0, le=MAX_WAIT_SECONDS)] = 0.0,
    ) -> None:
        if dimensions < self.min_dimensions:
            raise UserError(
                f"dimensions = {dimensions}: too few for this function; use {self.min_dimensions} or more"
            )
        shift = self.default_shift if shift is None else shift
        self.optimum = (self.unshifted_optimum + shift * normal(0, dimensions, SHIFT_STREAM)).astype(dtype)
        self._noise, self.noisy = noise, noise > 0
        self._wait = wait
        self._latest = (-1, self.optimum, 0.0)

    @abstractmethod
    def value(self, z: Floats) -> Floats:
        """The function of offsets from the optimum, along the last axis."""

    def initial(self, seed: int) -> Floats:
        return np.zeros_like(self.optimum)

    def loss(self, params: Floats, sample: int) -> float:
        if self._wait:
            time.sleep(self._wait)
        optimum, error = self._disturbed(sample)
        return float(self.value(params - optimum)) + error

    def losses(self, batch: Floats, sample: int) -> Floats:
        if self._wait:
            time.sleep(self._wait * len(batch))
        optimum, error = self._disturbed(sample)
        rows = max(1, BLOCK_BYTES // optimum.nbytes)
        values = np.empty(len(batch))
        for first in range(0, len(batch), rows):
            values[first : first + rows] = self.value(batch[first : first + rows] - optimum)
        return values + error

    def _disturbed(self, sample: int) -> tuple[Floats, float]:
        """The sample's optimum and added error. The latest is kept, since a whole unit shares it."""
        latest = self._latest
        if self._noise and latest[0] != sample:
            draws = self._noise * normal(sample, len(self.optimum) + 1, NOISE_STREAM)
            optimum = (self.optimum + draws[1:]).astype(self.optimum.dtype)
            latest = self._latest = (sample, optimum, float(draws[0]))
        return latest[1:]


def _sum_of_squares(z: Floats) -> Floats:
    return np.vecdot(z, z)


class Sphere(Function):
    """Σ z²."""

    def value(self, z: Floats) -> Floats:
        return _sum_of_squares(z)


class Ellipsoid(Function):
    """Σ 10^(6i / (n − 1)) z²: a sphere with a condition number of a million."""

    @cached_property
    def _stretch(self) -> Floats:
        return np.logspace(0, 3, len(self.optimum)).astype(self.optimum.dtype)

    def value(self, z: Floats) -> Floats:
        return _sum_of_squares(z * self._stretch)


class Rosenbrock(Function):
    """Σ 100 (x[i+1] − x[i]²)² + (1 − x[i])², with x = z + 1. Unshifted, it is the classic valley."""

    default_shift = 0.0
    unshifted_optimum = 1.0
    min_dimensions = 2

    def value(self, z: Floats) -> Floats:
        head = z[..., :-1]
        return 100 * _sum_of_squares(z[..., 1:] - head * (head + 2)) + _sum_of_squares(head)


class Rastrigin(Function):
    """Σ z² + 10 (1 − cos 2πz), written with 1 − cos 2a = 2 sin² a to keep its precision near zero."""

    def value(self, z: Floats) -> Floats:
        return _sum_of_squares(z) + 20 * _sum_of_squares(np.sin(np.pi * z))


class Ackley(Function):
    """20 + e − 20 exp(−0.2 √mean z²) − exp(mean cos 2πz), rearranged to keep its precision near zero."""

    def value(self, z: Floats) -> Floats:
        count = z.shape[-1]
        funnel: Floats = np.expm1(-0.2 * np.sqrt(_sum_of_squares(z) / count))
        ripples: Floats = np.expm1(-2 * _sum_of_squares(np.sin(np.pi * z)) / count)
        return -20 * funnel - np.e * ripples
