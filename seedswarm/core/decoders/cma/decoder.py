"""Turns `cma` steps into coordinates, and says where a round's candidates lie."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from seedswarm.core.arithmetic.backend import directions_of, matrix_adaptation
from seedswarm.core.arithmetic.moves import Move, Placement
from seedswarm.core.arithmetic.noise.directions import Directions
from seedswarm.core.arrays import Floats, flush
from seedswarm.core.chain.genesis import Description, Geometry
from seedswarm.core.decoders.cma import probes, steps
from seedswarm.core.decoders.cma.settings import CmaSettings
from seedswarm.core.decoders.cma.steps import Composite, Jump, Ranking
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.errors import ProtocolError
from seedswarm.core.limits import MAX_BASES, MAX_RANKED, MAX_STEP_SIZE, TINY
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.core.rounds.stencils import BEST, MEAN, Stencil


class CmaDecoder(Decoder[CmaSettings]):
    """Holds the distribution of CMA-ES, and a base for each descent.

    The parameters are apart from those, at `best`, so that a restart does not lose them.
    """

    reads = "noise", "dimensions", "integer_spread"
    overlong = steps.COMPOSITE_ROOM

    def __init__(self, settings: CmaSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        self.count = self.coordinates = count = settings.count(description)
        self.rule = Placement(settings.noise)
        # Steps that hold projections of residuals need all the room there is.
        self.max_step_bytes = steps.longest(
            MAX_RANKED if description.residuals else settings.largest_population, count
        )
        geometry = description.geometry if description.geometry and not settings.dimensions else Geometry()
        self.low, self.high, self.sizes, self.grains = geometry.arrays(count)
        self.unordered = np.isin(np.arange(count), geometry.unordered)
        """Which coordinates are choices."""
        self._floors = settings.integer_spread * self.grains * ~self.unordered if self.grains.any() else None
        self.mean: Floats = np.zeros(count)
        self.path = np.zeros(count)
        self.best: Floats = np.zeros(count)
        self._earlier_best: Floats = self.best
        self._bases: list[Floats] = [self.best] * MAX_BASES
        self.last = Composite()
        self._drawn: tuple[tuple[int, float], Floats, Floats] | None = None
        self._sampled: tuple[tuple[int, float], tuple[Floats, Floats, bool]] | None = None

    @cached_property
    def matrix(self) -> Floats:
        return np.eye(self.count)

    @cached_property
    def _gaussian(self) -> Directions:
        return directions_of("gaussian", self.seed, self.count)

    def spreads(self) -> Floats:
        """Each coordinate's standard deviation, for a step size of one."""
        return matrix_adaptation().spreads(self.matrix)

    def confined(self, coordinates: Floats) -> Floats:
        inside = np.minimum(np.maximum(coordinates, self.low), self.high)
        inside[np.abs(inside) < TINY] = 0.0
        return inside

    def samples(self, population: int, sigma: float) -> tuple[Floats, Floats, bool]:
        """This generation's candidates, one a row; the same once the bounds have acted; and whether those did."""
        if self._sampled is None or self._sampled[0] != (population, sigma):
            offsets = self._draw(population, sigma)[1]
            found = matrix_adaptation().sample(self.mean, sigma, offsets, self.low, self.high)
            self._sampled = (population, sigma), found
        return self._sampled[1]

    def base(self, number: int) -> Floats:
        return self.best if number == BEST else self.mean if number == MEAN else self._bases[number]

    def centre(self, stencil: Stencil) -> Floats:
        return self.confined(self.base(stencil.base) + self._vector(stencil.offset))

    def locate(self, round: Round, unit: int) -> Floats | None:
        if unit < round.parents:
            return None
        if round.kind is Kind.GRADIENT:
            return self.centre(round.stencils[0] if round.stencils else Stencil(MEAN))[None]
        span, start, parts = round.span(unit), round.sampled, []
        if span.start < start:
            parts.append(self.samples(start + start % 2, round.sigma)[1][span.start : min(span.stop, start)])
        for stencil in round.stencils:
            if places := range(max(span.start - start, 0), min(span.stop - start, stencil.count)):
                parts.append(self.points(stencil, places))
            start += stencil.count
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def points(self, stencil: Stencil, rows: range) -> Floats:
        """The coordinates of some of a stencil's points, a row each."""
        centre, lengths = self.centre(stencil), self._vector(stencil.lengths)
        places = np.arange(rows.start, rows.stop) + stencil.first
        if not places[-1]:
            return centre[None]
        second = probes.opposites(centre, lengths, self.low, self.high)
        return self.confined(centre + probes.displacements(places, lengths, second, self.grains))

    def _vector(self, values: tuple[float, ...]) -> Floats:
        if len(values) not in (0, self.count):
            raise ProtocolError(f"a stencil has {len(values)} coordinates in place of {self.count}")
        return np.array(values) if values else np.zeros(self.count)

    def step_bytes(self, data: memoryview) -> int:
        return steps.length(data, self.count)

    def _decode(self, step: bytes) -> Move | None:
        self.last = found = steps.unpack(step, self.count)
        before, sampling = self.best, found.sampling
        for shift in found.shifts:
            self._bases[shift.target] = self.confined(self.base(shift.source) + flush(shift.vector))
        taken = self.base(found.taken)
        if sampling:
            candidate = self._jump(sampling) if isinstance(sampling, Jump) else self._rank(sampling)
            taken = taken if found.taken else candidate
        self._drawn = self._sampled = None
        if found.flags & steps.REVERT:
            self.best = self._earlier_best
        if found.flags & (steps.TAKE_CANDIDATE | steps.TAKE_MEAN):
            if not found.flags & steps.TAKE_CANDIDATE:
                # Nothing lies between two choices, so the average begins again with each.
                is_same = (self.mean == self.best)[self.unordered].all()
                averaging = found.flags >> steps.AVERAGING_SHIFT if is_same else 0
                taken = self.best + (self.mean - self.best) / 4**averaging if averaging else self.mean
            self._earlier_best, self.best = self.best, self.confined(taken)
        return None if self.best is before else Move.to(self.best)

    def _jump(self, jump: Jump) -> Floats:
        base = self.best if jump.flags & steps.FROM_BEST else self.mean
        self.mean = self.confined(base + jump.length * flush(jump.vector))
        if jump.spreads is not None:
            self.matrix, self.path = np.diag(flush(jump.spreads)), np.zeros(self.count)
        return self.mean

    def _rank(self, ranking: Ranking) -> Floats:
        """Adapt the distribution, and return the best candidate."""
        population, sigma = len(ranking.order), ranking.sigma
        directions, offsets = self._draw(population, sigma)
        best = self.mean + (-sigma if ranking.best % 2 else sigma) * offsets[ranking.best // 2]
        if not ranking.flags & steps.HOLD:
            self.matrix = self._floored(sigma)
            matrix_adaptation().adapt(
                (self.mean, self.path, self.matrix), directions, offsets, ranking.order, sigma
            )
        return best

    def _draw(self, population: int, sigma: float) -> tuple[Floats, Floats]:
        """The Gaussian direction of each pair, and what the matrix makes of it."""
        if self._drawn is None or self._drawn[0] != (population, sigma):
            pairs = population // 2
            directions = np.empty((pairs, self.count))
            write = self._gaussian.writer(np.zeros(self.count), self.generation)
            write(directions, np.arange(pairs), np.ones(pairs))
            offsets = matrix_adaptation().transform(directions, self._floored(sigma))
            self._drawn = (population, sigma), directions, offsets
        return self._drawn[1:]

    def _floored(self, sigma: float) -> Floats:
        """The matrix, widened so that no whole number freezes."""
        if self._floors is None:
            return self.matrix
        factors = np.maximum(1.0, self._floors / np.maximum(sigma * self.spreads(), TINY))
        return np.clip(self.matrix * factors, -MAX_STEP_SIZE, MAX_STEP_SIZE)
