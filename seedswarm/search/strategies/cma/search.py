"""Makes each generation of `cma`: joins its searches' requests into rounds, and says where the parameters stand."""

from __future__ import annotations

import math
from bisect import bisect
from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.cma import steps
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.settings import CmaSettings
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.core.rounds.stencils import Stencil
from seedswarm.search import error_bars
from seedswarm.search.error_bars import ErrorBars
from seedswarm.search.rounds import Asking, parent_loss_and_gap
from seedswarm.search.strategies.cma import portfolio, scanning
from seedswarm.search.strategies.cma.choices import continuous
from seedswarm.search.strategies.cma.gauss_newton import covariance, jacobian
from seedswarm.search.strategies.cma.portfolio import Doubt
from seedswarm.search.strategies.cma.requests import Finding, Reply, Request, Started, cut
from seedswarm.search.strategies.search import ROUNDING, Search

# The parent is evaluated when it has moved, and on two samples this often, to see whether the loss is noisy.
# Without it, 3 points fewer of the targets of COCO's noisy suite are reached.
CHECK_GENERATIONS = 16
# The loss counts as noisy for this long after two samples have differed by more than rounding.
# Without it, 5 points fewer of those targets are reached.
NOISY_GENERATIONS = 64
# Under noise the parameters are a running average of the mean, four times as long from each of these generations on.
# Without it, a noisy bowl ends at a true loss that is 35% higher.
AVERAGING_GENERATIONS = 16, 128, 2048
# So many earlier best points are kept, in case colluders have confirmed a false one.
TRAIL = 16
# Two samples show noise if they differ by this many times what machines do.
ROUNDING_GAP = 4.0
# A claim is false if it is out by this many times that. A wrong doubt would set a descent back.
# Without it, a swarm in float32 takes 8% longer, give or take as much.
REFUTING = 100.0


@dataclass
class _Generation:
    """What the rounds of one generation have shown so far."""

    loss: float
    parents: int
    gap: float = 0.0
    rounds: int = 0
    evaluations: int = 0
    lowest: float = math.inf
    """The lowest loss that is claimed, by a search of this generation or for the parameters."""


class CmaSearch(Search[CmaSettings, CmaDecoder]):
    """Keeps the parameters on the best point evaluated; under noise, on a running average of the mean."""

    judges_convergence = True

    def __init__(self, settings: CmaSettings, decoder: CmaDecoder, seed: int) -> None:
        super().__init__(settings, decoder, seed)
        self._portfolio = portfolio.Portfolio(decoder, self.noisy)
        self._known = math.inf
        """The lowest loss that a parent has confirmed."""
        self._unconfirmed, self._doubts = True, False
        self._claimed = math.inf
        """The loss that the parameters are said to have."""
        self._trail: deque[tuple[float, Floats]] = deque(maxlen=TRAIL)
        """The loss and the coordinates of earlier best points."""
        self._noisy_until = math.inf if self.noisy else 0

    @property
    def most_workers(self) -> float:
        return self._portfolio.most_workers

    @property
    def is_provisional(self) -> bool:
        return not self._portfolio.averages

    @property
    def error_bar_evaluations(self) -> int:
        if not self.decoder.description.residuals or self.settings.dimensions:
            return 0
        if not ((axes := int(continuous(self.decoder).sum())) and self._portfolio.is_at_minimum):
            return 0
        return jacobian.USUAL_ROUNDS * jacobian.evaluations(axes)

    def error_bars(
        self, centre: Floats | None = None, most_evaluations: float = math.inf
    ) -> Asking[ErrorBars | None]:
        decoder, widths = self.decoder, []

        def round_of(stencils: tuple[Stencil, ...], number: int) -> Round | None:
            widths.append(sum(stencil.count for stencil in stencils))
            fields = {"number": error_bars.FIRST_ROUND + number, "parents": 0, "stencils": stencils}
            fields |= {"reference": 0.0, "projections": covariance.projections(decoder)}
            round = self._round(Kind.CANDIDATES, 0, 1.0, widths[-1], 1, **fields)
            # Its units must not depend on the swarm, since a restart tells it the same answers again.
            round = round if self.settings.unit else replace(round, unit=1)
            return round if sum(widths) <= most_evaluations else None

        if not self.error_bar_evaluations:
            return None
        centre = decoder.best if centre is None else centre
        return (yield from covariance.measure(decoder, centre, self._portfolio.units, round_of))

    def find(self) -> Asking[Record]:
        checks = self.generation % CHECK_GENERATIONS == 0
        parents = self.settings.parent_samples if checks else int(self._unconfirmed or self._doubts)
        found = _Generation(self._known, parents, lowest=self._claimed)
        budget = replace(self.budget, turn=max(1, self.budget.turn - parents))
        findings = yield from self._run_together(
            found, self._portfolio.start(budget, self.budget.turn - budget.turn)
        )
        # Two machines that round differently are no sign of noise.
        gap = found.gap if found.gap > ROUNDING_GAP * self.budget.disagreement * abs(found.loss) else 0.0
        is_refuted = not gap and self._refutes(found.loss)
        doubt = Doubt.CAUGHT if self.budget.caught else Doubt.REFUTED if is_refuted else Doubt.NONE
        return Record(self._step(findings, found.loss, doubt), found.loss, gap, found.evaluations)

    def retreat(self, loss: float) -> Record | None:
        # An anchor on which every point fails must not walk the run back along its whole trail.
        if loss == math.inf and not self.decoder.last.flags & steps.TAKE_CANDIDATE:
            return None
        if not (self._refutes(loss) or (self.is_provisional and self._reverts(loss))):
            return None
        return Record(self._step([], loss, Doubt.REFUTED), loss, 0.0, 1)

    def learn(self, record: Record) -> Move | None:
        parent = self.decoder.best
        move, step = super().learn(record), self.decoder.last
        self._doubts = portfolio.doubt_of(step) is not Doubt.NONE
        self.retracts = self._doubts and record.loss > self._known and not step.flags & steps.REVERT
        if self._doubts and self._can_go_back(record.loss):
            self._trail.pop()
        if math.isfinite(record.loss) and not step.flags & steps.REVERT:
            self._known = record.loss
        if step.flags & steps.TAKE_CANDIDATE and not step.flags & steps.REVERT:
            self._remember(self._known, parent)
        has_moved = bool(step.flags & (steps.TAKE_CANDIDATE | steps.TAKE_MEAN))
        self._unconfirmed = has_moved or record.loss == math.inf
        if self._shows_noise(record):
            self._noisy_until = max(self._noisy_until, self.generation + NOISY_GENERATIONS)
        self._reference = self._known if math.isfinite(self._known) else 0.0
        self.converged = self._portfolio.learn(step, record, self._known, self.generation < self._noisy_until)
        self._claimed = self._portfolio.best if has_moved else self._known
        return move

    def _refutes(self, loss: float) -> bool:
        """Whether the parameters' measured loss is above what was claimed, by more than machines differ."""
        share = max(ROUNDING[self.decoder.description.dtype], REFUTING * self.budget.disagreement)
        size = max(abs(self._claimed), abs(self._reference))
        return self.budget.strangers and not self.noisy and loss > self._claimed + share * size

    def _reverts(self, parent: float) -> bool:
        """Whether the candidate that was last taken has turned out worse than the point before it."""
        return self._unconfirmed and parent > self._known

    def _remember(self, loss: float, place: Floats) -> None:
        """Add a point to the trail, whose losses fall from one to the next."""
        if not self._trail or loss < self._trail[-1][0]:
            self._trail.append((loss, place))

    def _can_go_back(self, parent: float) -> bool:
        """Whether the end of the trail is better than the parent, and beyond what the decoder can take back."""
        is_better = bool(self._trail) and self._trail[-1][0] < parent
        return is_better and not (self.noisy or self._reverts(parent))

    def _step(self, findings: list[Finding], parent: float, doubt: Doubt) -> bytes:
        if doubt is not Doubt.NONE and self._can_go_back(parent):
            findings = scanning.with_point(findings, self.decoder, *self._trail[-1])
        lowest = min(findings, key=lambda finding: finding.loss, default=Finding(math.inf))
        step = portfolio.step_of(findings, lowest, doubt)
        return replace(step, flags=self._placement(parent, lowest.loss)).pack()

    def _run_together(self, found: _Generation, searches: Started) -> Asking[list[Finding]]:
        """Ask rounds until each search of this generation has its finding."""
        findings = []
        while searches:
            replies = yield from self._ask_once(found, list(searches.values()))
            for search, reply in zip(list(searches), replies, strict=True):
                try:
                    searches[search] = search.send(reply)
                except StopIteration as done:
                    findings.append(done.value)
                    del searches[search]
        return findings

    def _ask_once(self, found: _Generation, requests: list[Request]) -> Asking[list[Reply]]:
        """Ask one round, and return the reply to each request. Only the first may have samples."""
        first, widths = requests[0], [request.width for request in requests]
        kind, width = (
            (Kind.GRADIENT, self.decoder.count) if first.gradient else (Kind.CANDIDATES, sum(widths))
        )
        stencils = tuple(stencil for request in requests for stencil in request.stencils)
        fields: dict[str, object] = {"number": found.rounds, "parents": found.parents, "stencils": stencils}
        if projections := max(request.projections for request in requests):
            # A fit may fall so fast that an earlier loss would drown all the digits of its next.
            fields |= {"projections": projections, "reference": max(0.0, min(self._reference, found.lowest))}
        round = self._round(kind, 0, first.sigma, width, first.samples, **fields)
        answers = yield round
        if found.parents:
            found.loss, found.gap = parent_loss_and_gap(round, answers)
        # A parent that has failed is asked for again.
        found.parents = min(found.parents, int(found.loss == math.inf))
        found.rounds, found.evaluations = found.rounds + 1, found.evaluations + round.evaluations
        table = round.table(answers)
        rows = round.projection_table(answers) if projections else np.zeros((width, 0))
        if first.gradient:
            return [Reply(table[0], found.loss, rows)]
        losses = (table[0] if len(table) == 1 else table.mean(axis=0)) + round.reference
        found.lowest = min(found.lowest, float(losses.min()))
        parts = zip(cut(losses, widths), cut(rows, widths), strict=True)
        return [Reply(values, found.loss, own) for values, own in parts]

    def _placement(self, parent: float, candidate: float) -> int:
        """The flags that move the parameters. A candidate is taken at its word, until it is the parent."""
        if self._portfolio.averages:
            return steps.TAKE_MEAN | bisect(AVERAGING_GENERATIONS, self.generation) << steps.AVERAGING_SHIFT
        reverts = self._reverts(parent)
        standing = self._known if reverts or parent == math.inf else parent
        return (steps.REVERT if reverts else 0) | (steps.TAKE_CANDIDATE if candidate < standing else 0)
