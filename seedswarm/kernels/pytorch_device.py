"""Parameters that stay on a PyTorch device, with the bits of the core's NumPy.

Each float operation is a call of its own, so nothing is fused. Nothing is divided by a scalar, which CUDA
turns into a product with its reciprocal.
"""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import torch

from seedswarm.core.arithmetic.backend import directions_of
from seedswarm.core.arithmetic.moves import Move, Rule, Span, Walk
from seedswarm.core.arithmetic.noise import philox
from seedswarm.core.arithmetic.noise.directions import Gaussian, Walsh, Writer, signs
from seedswarm.core.arithmetic.noise.philox import KEY_STEPS, MULTIPLIERS, ROUNDS, WORD, normal
from seedswarm.core.arithmetic.noise.rank_one import RankOne
from seedswarm.core.arithmetic.optimiser import ADAM_EPSILON
from seedswarm.core.arithmetic.parameters import Parameters, state_shape, step_rates
from seedswarm.core.arithmetic.space import Space, digest
from seedswarm.core.arrays import Floats, Integers, blocks
from seedswarm.core.errors import UserError
from seedswarm.core.limits import CACHED_CODES, MAX_DIRECTIONS, TINY

# Parameters at a time: enough to keep a GPU busy, with temporaries of tens of megabytes.
BLOCK = 1 << 22
_CHECKED_PARAMETERS = 1 << 12


def codes(seed: int, use: int, basis: int, index: int, start: int, stop: int, device: Any) -> Any:
    """Compute `reference.codes` on a device, from `start`, which is a multiple of eight."""
    a = torch.arange(start // 8, (stop + 7) // 8, device=device)
    b, c, d = (torch.full_like(a, word) for word in (index, basis, use))
    key0, key1 = seed & WORD, seed >> 32
    for _ in range(ROUNDS):
        # Less 2³², a multiplier's product fits a signed word; adding the factor restores the high half.
        p, q = a * (MULTIPLIERS[0] - (1 << 32)), c * (MULTIPLIERS[1] - (1 << 32))
        a, b, c, d = ((q >> 32) + c) ^ b ^ key0, q & WORD, ((p >> 32) + a) ^ d ^ key1, p & WORD
        key0, key1 = (key0 + KEY_STEPS[0]) & WORD, (key1 + KEY_STEPS[1]) & WORD
    halves = [half.int() for word in (a, b, c, d) for half in (word & 0xFFFF, word >> 16)]
    return torch.stack(halves, dim=1).view(-1)[: stop - start]


def _flush(values: Any) -> Any:
    return values.masked_fill(values.abs() < TINY, 0)


def _clip(values: Any, lower: Any, upper: Any) -> Any:
    return torch.where(values < lower, lower, torch.where(values > upper, upper, values))


def _root(values: Any) -> Any:
    """Take square roots. On a CPU it uses NumPy, since PyTorch's vector library may not round correctly."""
    return torch.from_numpy(np.sqrt(values.numpy())) if values.is_cpu else values.sqrt()


class DeviceParameters(Parameters):
    """Parameters that are kept and updated on a PyTorch device.

    `position`, and the `out` of `read` and `write`, are tensors. Projections, being inexact, use the CPU.
    """

    position: Any
    _state: Any
    _sums: Any

    def __init__(self, space: Space, rule: Rule, seed: int, device: str) -> None:
        self.space, self._rule, self._seed, self._device = space, rule, seed, torch.device(device)
        self.directions = directions_of(rule.noise, seed, space.count, rule.tensors)
        # Apple's GPUs have no float64.
        self._wide = torch.device("cpu") if self._device.type == "mps" else self._device
        self._real, spans = getattr(torch, space.dtype.name), isinstance(rule, Span)
        self._state = torch.empty(state_shape(rule, space.count), dtype=self._real, device=device)
        self.position = self._state[0]
        self._sums = torch.empty(space.count * spans, dtype=torch.int64, device=device)
        self._vectors = [self._put(vector) for vector in space.vectors()] if space.scaled else []
        self._gaussian = self._put(philox.gaussian_table().astype(np.int64))
        self._signs = self._put(signs(np.arange(1 << 16, dtype=np.uint16), MAX_DIRECTIONS - 1))
        self._walsh = lru_cache(CACHED_CODES // BLOCK if space.count <= CACHED_CODES else 0)(
            self._walsh_codes
        )
        self.reset()

    def reset(self, origin: Floats | None = None) -> None:
        self._state.zero_()
        self._sums.zero_()
        self.position.copy_(torch.from_numpy(self.space.origin() if origin is None else origin))
        if origin is not None and self._vectors:
            self.position.copy_(_clip(self.position, *self._vectors[4:]))
        self._origin = self.position.clone() if len(self._sums) else None

    def current(self) -> Floats:
        values = self.position.to("cpu", copy=True).numpy()
        self.space.to_parameters(values)
        return values

    def digest(self) -> str:
        return digest(self.current())

    def read(self, out: Any) -> None:
        for block in blocks(self.space.count, BLOCK):
            out[block] = self._to_parameters(self.position[block], block)

    def writer(self, basis: int) -> Writer:
        return partial(self._write, basis)

    def _write(self, basis: int, out: Any, indices: Integers, lengths: Floats) -> None:
        probes = list(zip(indices.tolist(), lengths.tolist(), strict=True))
        for block in blocks(self.space.count, BLOCK):
            for row, (index, length) in enumerate(probes):
                along = self._direction(basis, index, block).to(self._real) * self._rule.noise_type.unit
                moved = self.position[block] + along * self._scaled(length, block, self.space.dtype)
                out[row, block] = self._to_parameters(moved, block)

    def _descend(self, rule: Walk, moves: tuple[Move, ...]) -> None:
        for move, rates in zip(moves, step_rates(rule, moves, self.space), strict=True):
            self._step(rule, move, rates)

    def _step(self, rule: Walk, move: Move, rates: Floats) -> None:
        rate, keep, beta1, rest1, beta2, rest2 = rates.tolist()
        gain = self.directions.unit_gain(move.coefficients)
        for block in blocks(self.space.count, BLOCK):
            state = self._state[:, block]
            push = g = self._narrowed(self._widened(self._sum(move, block)) * gain)
            if len(state) > 1:
                push = state[1] = _flush(state[1] * beta1 + g * rest1)
            if len(state) > 2:
                state[2] = _flush(state[2] * beta2 + (g * g) * rest2)
                push = push / (_root(state[2]) + ADAM_EPSILON)
            x = _flush(state[0] * keep + push * self._scaled(rate, block, self.space.dtype))
            state[0] = _clip(x, *(bound[block] for bound in self._vectors[4:])) if self._vectors else x

    def _add(self, rule: Span, moves: tuple[Move, ...]) -> None:
        origin: Any = self._origin
        gain = rule.resolution * rule.noise_type.unit
        for block in blocks(self.space.count, BLOCK):
            for move in moves:
                self._sums[block] += self._sum(move, block)
            change = self._widened(self._sums[block]) * self._scaled(gain, block, np.dtype(np.float64))
            self.position[block] = _flush(self._narrowed(self._widened(origin[block]) + change))

    def _widened(self, values: Any) -> Any:
        return values.to(self._wide).double()

    def _narrowed(self, values: Any) -> Any:
        return values.to(self._real).to(self._device)

    def _scaled(self, size: float, block: slice, real: np.dtype[Any]) -> Any:
        """A size, times the scale of each parameter of a block if they have any."""
        if not isinstance(self.directions, RankOne):
            return size
        device = self._wide if real == np.float64 else self._device
        sizes = real.type(size) * self.directions.scales.astype(real)
        counts = np.diff(self.directions.starts.clip(block.start, block.stop))
        return torch.repeat_interleave(*(torch.from_numpy(each).to(device) for each in (sizes, counts)))

    def _to_parameters(self, positions: Any, block: slice) -> Any:
        if not self._vectors:
            return positions
        start, scale, lower, upper = (vector[block] for vector in self._vectors[:4])
        return _clip(_flush(start + scale * positions), lower, upper)

    def _sum(self, move: Move, block: slice) -> Any:
        if isinstance(self.directions, Walsh):
            table = self._put(self.directions.table(move.first, move.coefficients))
            return table.index_select(0, self._walsh(move.basis, block.start, block.stop) & (len(table) - 1))
        sums = torch.zeros(block.stop - block.start, dtype=torch.int64, device=self._device)
        if self._rule.noise_type.is_axis:
            places = (move.basis + move.first + np.arange(len(move.coefficients))) % self.space.count
            inside = (block.start <= places) & (places < block.stop)
            return sums.index_add_(
                0, self._put(places[inside] - block.start), self._put(move.coefficients[inside])
            )
        for index, coefficient in enumerate(move.coefficients.tolist(), move.first):
            if coefficient:
                sums += self._direction(move.basis, index, block) * coefficient
        return sums

    def _direction(self, basis: int, index: int, block: slice) -> Any:
        if isinstance(self.directions, Walsh):
            return self._signs.index_select(0, self._walsh(basis, block.start, block.stop) & (2 * index + 1))
        if isinstance(self.directions, Gaussian):
            drawn = codes(self._seed, philox.GAUSSIAN, basis, index, block.start, block.stop, self._device)
            return self._gaussian.index_select(0, drawn >> 4)
        return self._put(self.directions.direction(basis, index, block))

    def _walsh_codes(self, basis: int, start: int, stop: int) -> Any:
        if not isinstance(self.directions, RankOne):
            return codes(self._seed, philox.WALSH, basis, 0, start, stop, self._device)
        parts = []
        for tensor, first, last in self.directions.parts(slice(start, stop)):
            rows, columns = (
                self._put(each.astype(np.int32)) for each in self.directions.codes(basis, tensor)
            )
            places = torch.arange(first, last, device=self._device)
            parts.append(rows[places // len(columns)] ^ columns[places % len(columns)])
        return torch.cat(parts)

    def _put(self, array: Any) -> Any:
        return torch.from_numpy(array).to(self._device)


def check_bits(device: str, rule: Rule, dtype: Any) -> None:
    """Refuse a device whose arithmetic is not the CPU's, before it costs the node its standing."""
    space = Space(normal(1, _CHECKED_PARAMETERS).astype(dtype))
    rule = replace(rule, tensors=rule.tensors and ((8, _CHECKED_PARAMETERS // 8, 0.37),))
    ours, theirs = Parameters(space, rule, 1), DeviceParameters(space, rule, 1, device)
    for basis in range(3):
        move = Move(basis, 1, np.array([101, -7, 59]), 0.03, 0.999)
        ours.apply(move)
        theirs.apply(move)
    expected, found = np.empty((1, space.count), dtype), torch.empty_like(theirs.position[None])
    ours.write(expected, 3, np.array([5]), np.array([0.3]))
    theirs.write(found, 3, np.array([5]), np.array([0.3]))
    if ours.digest() != theirs.digest() or expected.tobytes() != found.cpu().numpy().tobytes():
        raise UserError("it does not round as the CPU does")
