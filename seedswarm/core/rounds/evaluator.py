"""Runs the objective on one unit of a round."""

from __future__ import annotations

import random
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.noise.directions import Writer
from seedswarm.core.arithmetic.parameters import Candidates, Host
from seedswarm.core.arrays import Floats, Integers, aligned
from seedswarm.core.errors import describe
from seedswarm.core.limits import BATCH_BYTES, MAX_LEASE_ERRORS, SAMPLE_RANGE
from seedswarm.core.rounds.projections import projected
from seedswarm.core.rounds.round import Round

# Near a bound, a match's candidates differ by at least this share of the usual.
LEAST_REACH = 0.25
_ALL = slice(None)


def batch_rows(position: Floats, batched: bool) -> int:
    """How many candidates to write at a time.

    An objective that takes no batches reads each candidate once, so few are written ahead of it.
    """
    return min(1024, max(1, (BATCH_BYTES if batched else BATCH_BYTES // 32) // position.nbytes))


class Evaluator:
    """Writes a unit's candidates, calls the objective on them, and returns the unit's answer.

    An exception or an unusable result from the objective becomes a failed probe, and `errors` says why.
    `guard(calls)` is entered around each call of the objective. A worker uses it to keep time, and to leave a
    stale unit by raising.
    """

    def __init__(
        self,
        objective: Any,
        candidates: Candidates,
        guard: Callable[[int], AbstractContextManager[object]] = nullcontext,
    ) -> None:
        self.errors: dict[int, str] = {}
        """Why evaluations failed in the latest `results`, by their place in those."""
        self._objective, self._candidates, self._guard = objective, candidates, guard
        self._batched = bool(getattr(objective, "losses", None))
        self._factored = candidates.factored and callable(getattr(objective, "rank_one_losses", None))
        """Whether the objective takes candidates as the parent and their factors, so that none is written."""

    @cached_property
    def _scratch(self) -> Floats:
        if isinstance(self._objective, Host):
            return self._objective.scratch()[None]
        position = self._candidates.position
        return aligned((batch_rows(position, self._batched), len(position)), position.dtype)

    def parent(self) -> Floats:
        """The parameters themselves, in scratch memory that the next evaluation overwrites, or as they are kept."""
        self._rescale()
        if self._factored and isinstance(self._objective, Host):
            return self._candidates.position
        self._candidates.read(self._scratch[0])
        return self._scratch[0]

    def renewed_scaling(self, generation: int) -> Floats:
        """Have the objective measure its inputs under the parameters of this generation."""
        sample = (self._candidates.seed + generation) % SAMPLE_RANGE
        return np.asarray(self._objective.renewed_scaling(self.parent(), sample), np.float64)

    def _rescale(self) -> None:
        if len(self._candidates.scaling):
            self._objective.rescale(self._candidates.scaling)

    def warm_up(self) -> None:
        """Load the kernels, so that this is not mistaken for a slow objective."""
        if self._factored:
            self._candidates.factors(0, np.zeros(1, np.int64), np.zeros(1)).of(0)
        else:
            self._candidates.write(self._scratch[:1], 0, np.zeros(1, np.int64), np.zeros(1))

    def answer(self, round: Round, index: int, coordinates: Floats | None = None) -> Floats:
        """Evaluate a unit. `coordinates` is what the decoder's `locate` gives for it."""
        return round.answer(index, self.results(round, index, coordinates))

    def results(self, round: Round, index: int, coordinates: Floats | None, rows: slice = _ALL) -> Floats:
        """The losses or slopes from which a unit's answer is made, or some `rows` of them."""
        self.errors = {}
        self._rescale()
        method = "loss" if index < round.parents else round.kind.method
        if method == "gradient":
            results, source = self._slopes(round, index, coordinates), "gradient"
        elif method == "compare":
            results, source = self._matches(round, index, rows), "comparison"
        else:
            results, source = self._losses(round, index, coordinates, rows), "loss"
        values = results if results.ndim == 1 else results[:, 0]
        if not (sound := np.isfinite(values)).all():
            # A gradient is one evaluation, however many slopes it gives.
            failed = np.flatnonzero(~sound)[: 1 if source == "gradient" else MAX_LEASE_ERRORS].tolist()
            self.errors = {row: self.errors.get(row, f"the {source} was {values[row]}") for row in failed}
        return results

    def _losses(self, round: Round, index: int, coordinates: Floats | None, rows: slice) -> Floats:
        if self._factored and (losses := self._together(round, index, rows)) is not None:
            return losses
        if coordinates is None:
            write, (indices, lengths) = self._candidates.writer(round.basis), round.probes(index)
        else:
            write, indices = self._candidates.placer(coordinates), np.arange(len(coordinates))
            lengths = coordinates[:, 0]
        projections = round.projections if index >= round.parents else 0
        return self.evaluate(write, indices[rows], lengths[rows], round.sample(index), projections)

    def _together(self, round: Round, index: int, rows: slice) -> Floats | None:
        """The losses of candidates that are not written. None if the objective finds that it cannot do that."""
        factors = self._candidates.factors(round.basis, *round.probes(index))[rows]
        losses = np.full(len(factors), np.nan)
        with self._calling(0, len(factors)):
            results = self._objective.rank_one_losses(self._candidates.position, factors, round.sample(index))
            if results is None:
                return None
            # A candidate fails alone, so an answer does not depend on how a unit is cut into pieces.
            for row, result in enumerate(results):
                if isinstance(result, Exception):
                    self.errors[row] = describe(result)
                else:
                    losses[row] = result
        return losses

    def _matches(self, round: Round, index: int, rows: slice) -> Floats:
        """Play each direction's two candidates against each other, on a sample of their own."""
        directions = round.span(index)[rows]
        results = np.full(len(directions), np.nan)
        for row, direction in enumerate(directions):
            sample = (round.sample(index) + direction) % SAMPLE_RANGE
            first, second = self._opponents(round, direction, sample)
            with self._calling(row):
                results[row] = float(self._objective.compare(first, second, sample))
        return results

    def _opponents(self, round: Round, direction: int, sample: int) -> Floats:
        space, centre = self._candidates.space, self._candidates.current()
        pair = np.empty((2, space.count), space.dtype)
        self._candidates.write(pair, round.basis, np.full(2, direction), np.array([1, -1]) * round.sigma)
        # Where a bound has cut one side short, the other follows, or the pair would lean towards that bound.
        reaches = np.abs(pair - centre)
        reach = np.sign(pair[0] - pair[1]) * np.maximum(
            reaches.min(axis=0), reaches.max(axis=0) * LEAST_REACH
        )
        pair[:] = centre + reach, centre - reach
        if callable(grains := getattr(self._objective, "grains", None)):
            # The objective rounds to the nearest whole number. With this, that is right on average.
            draws = random.Random(sample)
            pair += np.multiply(grains(), [[draws.random() - 0.5 for _ in centre] for _ in pair])
        space.clip(pair)
        return pair

    def evaluate(
        self, write: Writer, indices: Integers, lengths: Floats, sample: int, projections: int = 0
    ) -> Floats:
        """The losses of the candidates that a writer makes. With `projections`, each is a row: it, and then those."""
        losses = np.full((len(indices), 1 + projections) if projections else len(indices), np.nan)
        self._fill(losses, write, indices, lengths.astype(self._candidates.space.dtype), sample)
        return losses

    def _fill(self, losses: Floats, write: Writer, indices: Integers, lengths: Floats, sample: int) -> None:
        rows = len(self._scratch)
        for start in range(0, len(indices), rows):
            part = slice(start, start + rows)
            batch = self._scratch[: len(indices[part])]
            write(batch, indices[part], lengths[part])
            if self._batched:
                with self._calling(start, len(batch)):
                    losses[part] = np.reshape(self._objective.losses(batch, sample), len(batch))
                continue
            for row, candidate in enumerate(batch, start):
                with self._calling(row):
                    if losses.ndim == 1:
                        losses[row] = float(self._objective.loss(candidate, sample))
                    else:
                        residuals = self._objective.residuals(candidate, sample)
                        losses[row] = projected(residuals, self._candidates.seed, losses.shape[1] - 1)

    def _slopes(self, round: Round, index: int, coordinates: Floats | None) -> Floats:
        span, parent, space = round.span(index), self.parent(), self._candidates.space
        if coordinates is not None:
            self._candidates.placer(coordinates)(parent[None], np.zeros(1, np.int64), np.zeros(1))
        basis = round.basis if coordinates is None else 0
        with self._calling(0):
            gradient = np.ascontiguousarray(
                self._objective.gradient(parent, round.sample(index)), space.dtype
            )
            return self._candidates.project(gradient.reshape(space.count), basis, span.start, len(span))
        return np.full(len(span), np.nan)

    @contextmanager
    def _calling(self, row: int, calls: int = 1) -> Iterator[None]:
        """Guard the objective's work on `calls` rows from `row` on. An exception fails them all."""
        with self._guard(calls):
            try:
                yield
            except (Exception, SystemExit) as error:
                self.errors |= dict.fromkeys(range(row, row + calls), describe(error))
