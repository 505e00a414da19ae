"""`vote`: each ballot names the best child on its own sample, and the winner is the step: one byte.

Honest ballots scatter, so a few that agree win a plurality. The run-off lets an anchor compare the leaders,
and the parent, on fresh samples.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from statistics import NormalDist

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.vote import VoteDecoder, VoteSettings
from seedswarm.core.limits import MAX_SAMPLES, MAX_UNITS
from seedswarm.core.rounds.kinds import NO_DIFFERENCE, PARENT, Kind, child_probes
from seedswarm.core.rounds.round import Round
from seedswarm.search.rounds import Asking, parent_loss_and_gap
from seedswarm.search.strategies.search import Search

# How often noise alone may make the parent win a run-off. Each such win shrinks the step, so this must be
# below the rate at which `grow` and `shrink` balance, or the step would dwindle to nothing.
FALSE_ALARMS = 0.005
# With more, a piece of a ballot takes less time than the run-off does.
MAX_PIECES = 8


class VoteSearch(Search[VoteSettings, VoteDecoder]):
    def find(self) -> Asking[Record]:
        decoder, children = self.decoder, self.decoder.children
        ballots, pieces = self._plan()
        round = self._round(Kind.BALLOT, decoder.basis, decoder.sigma, children, ballots, first=PARENT)
        if pieces > 1:
            round = replace(round, unit=-(-children // pieces))
        round, answers, evaluations = yield from self._ask(round, resize=False)
        ranking = _ranking(round.table(answers))
        winner = ranking[0] if ranking else NO_DIFFERENCE
        if self.settings.runoff and (leaders := [child for child in ranking if child != PARENT]):
            runners = [PARENT, *leaders[: self.settings.leaders]]
            runoff = self._runoff(round, runners)
            winner = _runoff_winner(runners, runoff.table((yield runoff)), winner)
            evaluations += runoff.evaluations
        return Record(bytes([winner]), parent_loss_and_gap(round, answers)[0], 0.0, evaluations)

    def _plan(self) -> tuple[int, int]:
        """Choose how many ballots to ask for, and into how many pieces to split each.

        A step is one direction however many agree on it, so "auto" spends only part of a large swarm on
        ballots. The rest shortens the generation, by sharing each ballot out.
        """
        if self.settings.population != "auto":
            return self.settings.ballots, 1
        affordable = self.budget.evaluations // self.decoder.children
        splits = affordable < self.budget.workers and not self.settings.unit
        pieces = min(MAX_PIECES, max(1, math.isqrt(self.budget.workers // 2))) if splits else 1
        return min(MAX_SAMPLES, MAX_UNITS // pieces, max(affordable, self.budget.workers // pieces)), pieces

    def _runoff(self, ballots: Round, runners: list[int]) -> Round:
        directions, lengths = child_probes(np.array(runners), ballots.sigma)
        points = tuple(zip(directions.tolist(), lengths.tolist(), strict=True))
        round = self._round(Kind.POINTS, ballots.basis, ballots.sigma, len(points), self.settings.samples)
        return replace(round, number=ballots.number + 1, parents=0, points=points, judged=True)


def _ranking(table: Floats) -> list[int]:
    """Rank children by votes, earlier ballots first on a tie. A ballot split into units takes their best."""
    votes: Counter[int] = Counter()
    for ballot in table:
        choices, losses = ballot[0::2], ballot[1::2]
        choice = int(choices[losses.argmin()])
        if choice != NO_DIFFERENCE and np.isfinite(losses.min()):
            votes[choice] += 1
    return [child for child, _ in votes.most_common()]


def _runoff_winner(runners: list[int], losses: Floats, favourite: int) -> int:
    """Pick the runner with the best mean loss. If there is no difference, the ballots' favourite stays."""
    means = losses.mean(axis=0)
    if np.isfinite(means[0]) and (means == means[0]).all():
        return favourite
    best = 1 + int(means[1:].argmin())
    if not np.isfinite(means[best]):
        return PARENT
    if not np.isfinite(means[0]):
        return runners[best]
    excess = losses[:, best] - losses[:, 0]
    return PARENT if excess.mean() >= _margin(excess, len(runners) - 1) else runners[best]


def _margin(excess: Floats, leaders: int) -> float:
    """By how much the parent must beat the best leader. Many leaders need none: they rarely all lose."""
    errors = max(0.0, -NormalDist().inv_cdf(FALSE_ALARMS ** (1 / leaders)))
    return errors * float(excess.std()) / math.sqrt(max(1, len(excess) - 1))
