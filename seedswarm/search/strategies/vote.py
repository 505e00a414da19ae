"""`vote`: each ballot names the best child on its own sample, and the winner is the step: one byte.

Honest ballots scatter, so a few that agree win a plurality. The run-off lets an anchor compare the leaders,
and the parent, on fresh samples.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from statistics import NormalDist
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from seedswarm.chain.genesis import Description
from seedswarm.chain.records import Record
from seedswarm.limits import MAX_CHILDREN, MAX_SAMPLES, MAX_UNITS
from seedswarm.parameters.moves import Move, Walk
from seedswarm.search.rounds import NO_DIFFERENCE, PARENT, Kind, Round, child_probes, single
from seedswarm.search.strategies.decoder import Decoder
from seedswarm.search.strategies.search import Asking, Search, parent_loss_and_gap
from seedswarm.search.strategies.settings import FunctionTraits, Samples, Settings, bounded, first_size
from seedswarm.util.arrays import Floats

# Among 256 children in few dimensions, ±1 directions repeat themselves.
WALSH_FROM_PARAMETERS = 100
# How often noise alone may make the parent win a run-off. Each such win shrinks the step, so this must be
# below the rate at which `grow` and `shrink` balance, or the step would dwindle to nothing.
FALSE_ALARMS = 0.005
# With more, a piece of a ballot takes less time than the run-off does.
MAX_PIECES = 8


class VoteSettings(Settings):
    ballots: Samples = 8
    runoff: bool = True
    leaders: int = Field(default=8, ge=1, le=MAX_CHILDREN - 2)
    samples: Samples = 8
    """The samples of the run-off."""
    grow: float = Field(default=1.02, ge=1, le=4)
    shrink: float = Field(default=0.5, ge=0.25, le=1)
    adapt: bool = True

    populations: ClassVar[range] = range(3, MAX_CHILDREN + 1)

    def defaults(self, description: Description) -> dict[str, Any]:
        noise = "walsh" if description.count >= WALSH_FROM_PARAMETERS else "gaussian"
        # On a noisy loss some child nearly always wins a ballot, so plurality would grow the step for ever.
        pace = {} if self.runoff else {"grow": 1.001, "shrink": 0.85}
        return {
            "population": MAX_CHILDREN,
            "noise": noise,
            "sigma": first_size(description, self.noise),
        } | pace

    @classmethod
    def function_defaults(cls, function: FunctionTraits, given: Mapping[str, object]) -> dict[str, object]:
        """Default to one ballot for a function without noise, where a second would repeat the first."""
        return super().function_defaults(function, given) | (
            {} if function.noisy else {"ballots": 1, "samples": 1}
        )


class VoteDecoder(Decoder[VoteSettings]):
    reads = "noise", "population", "sigma", "adapt", "grow", "shrink"
    max_step_bytes = 1

    def __init__(self, settings: VoteSettings, description: Description, seed: int) -> None:
        super().__init__(settings, description, seed)
        self.rule = Walk(settings.noise)
        self.sigma = settings.sigma
        self.children = min(
            MAX_CHILDREN if settings.population == "auto" else settings.population, MAX_CHILDREN - 1
        )

    @property
    def basis(self) -> int:
        """The basis of the next step's directions."""
        if self.settings.noise == "coordinate":
            return self.generation * (self.children // 2) % self.description.count
        return self.generation

    def step_bytes(self, data: memoryview) -> int:
        return 1

    def _decode(self, step: bytes) -> Move | None:
        winner, sigma = step[0], single(self.sigma)
        if self.settings.adapt:
            factor = {NO_DIFFERENCE: 2.0, PARENT: self.settings.shrink}.get(winner, self.settings.grow)
            self.sigma = bounded(self.sigma * factor)
        if winner <= PARENT:
            return None
        return Move(self.basis, winner >> 1, np.array([-1 if winner & 1 else 1], np.int64), sigma)


class VoteSearch(Search[VoteSettings, VoteDecoder]):
    def find(self) -> Asking[Record]:
        decoder, (ballots, pieces) = self.decoder, self._plan()
        round = self._round(
            Kind.BALLOT, decoder.basis, decoder.sigma, decoder.children, ballots, first=PARENT
        )
        if pieces > 1:
            round = replace(round, unit=-(-decoder.children // pieces))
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
