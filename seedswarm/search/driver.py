"""Drives a strategy's search by ask and tell, and keeps the chain's head. The coordinator and `minimize` share it."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from seedswarm.core.arithmetic.moves import Move
from seedswarm.core.arrays import Floats
from seedswarm.core.chain import amendments
from seedswarm.core.chain.amendments import Amendment
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.stages import StageDecoder
from seedswarm.core.rounds.round import Round
from seedswarm.search import final_loss, strategies
from seedswarm.search.convergence import TOLERANCE, WINDOW_GENERATIONS, Convergence
from seedswarm.search.error_bars import ErrorBars
from seedswarm.search.rounds import Asking, Budget
from seedswarm.search.strategies.search import Search

_NO_BUDGET = Budget()
# An anchor renews the scaling of the objective's inputs once in so many generations.
RENEWAL_GENERATIONS = 10

Tuned = Mapping[str, Mapping[str, object]]
"""The strategy that an owner has since given a stage's search, by the generation at which that stage began."""


class SearchDriver:
    def __init__(self, genesis: Genesis, tuned: Tuned | None = None, tolerance: float = TOLERANCE) -> None:
        self.genesis, self.stages = genesis, StageDecoder(genesis)
        self._tuned, self._tolerance = tuned or {}, tolerance
        self._search = self._create_search()
        self.convergence = self._create_convergence()
        self.head = genesis.head
        self.evaluations = 0
        self._asking: tuple[Asking[Record], Round] | None = None
        """The search within the open generation, and the round that it has asked for."""
        self._renewal: Floats | None = None
        """The scaling that the next record is to carry."""

    @property
    def generation(self) -> int:
        return self.stages.generation

    @property
    def decoder(self) -> Decoder[Any]:
        return self.stages.decoder

    def _create_search(self) -> Search[Any, Any]:
        stages = self.stages
        return strategies.create_search(stages.decoder, stages.first, self._tuned.get(str(stages.first)))

    def _create_convergence(self) -> Convergence:
        decoder = self.decoder
        # Coordinates take turns, and each must have had one.
        turns = decoder.description.count if decoder.rule.noise_type.is_axis else 0
        convergence = Convergence(self._tolerance, max(WINDOW_GENERATIONS, turns))
        # A loss is not flat just because every parameter is held still.
        geometry = decoder.description.geometry
        convergence.varies = bool(geometry and not any(geometry.low + geometry.high))
        return convergence

    @property
    def noisy(self) -> bool:
        return self._search.noisy

    @property
    def most_workers(self) -> float:
        return self._search.most_workers

    @property
    def is_provisional(self) -> bool:
        """Whether a step may move the parameters to a point on the word of one node, until the next bears it out."""
        return self._search.is_provisional

    @property
    def polls_parameters(self) -> bool:
        """Whether the search has tried a change of each parameter before it says that it has converged."""
        return self._search.judges_convergence and self.decoder.rule.noise_type.is_axis

    @property
    def wants_scaling(self) -> bool:
        """Whether the next record should renew the scaling of the objective's inputs, and lacks the values."""
        scaling = self.stages.scaling
        return bool(scaling.most_bytes) and scaling.age + 1 >= RENEWAL_GENERATIONS and self._renewal is None

    def renew(self, values: Floats) -> None:
        """Take the scaling for the next record. In place of values that are of no use, it repeats the present ones."""
        scaling = self.stages.scaling
        self._renewal = values if scaling.fits(values) else scaling.values

    def _with_scaling(self, record: Record) -> Record:
        prefix = self.stages.scaling.prefix(self._renewal)
        return replace(record, step=prefix + record.step) if prefix else record

    def ask(self, budget: Budget | None = None) -> Round:
        """Begin the next generation, and return its first round. Any unfinished generation is dropped."""
        self._search.budget = budget or _NO_BUDGET
        asking = self._search.find()
        self._asking = asking, (round := next(asking))
        return round

    def final_round(self, samples: int) -> Round:
        """A round whose `parents` measure the parameters on fresh samples. Its other units are not to be evaluated."""
        return replace(self.ask(), number=final_loss.ROUND_NUMBER, parents=samples)

    @property
    def error_bar_evaluations(self) -> int:
        return self._search.error_bar_evaluations

    def error_bars(
        self, centre: Floats | None = None, most_evaluations: float = math.inf
    ) -> Asking[ErrorBars | None]:
        """Measure the error bars of the result, in rounds that are no part of the chain."""
        return self._search.error_bars(centre, most_evaluations)

    def tell(self, answers: list[Floats], budget: Budget | None = None) -> Round | Record:
        """Take a round's answers. Returns a further round, or the record, which counts once it is committed.

        A new `budget` holds what the round has itself shown of the machines.
        """
        self._search.budget = budget or self._search.budget
        assert self._asking is not None, "tell follows ask"
        asking, round = self._asking
        self.convergence.observe(round, answers)
        try:
            self._asking = asking, (round := asking.send(answers))
        except StopIteration as done:
            return self._with_scaling(done.value)
        return round

    def retreat(self, loss: float, budget: Budget) -> Record | None:
        """The record that takes back a false claim, if the parameters' true `loss` shows one."""
        self._search.budget = budget
        record = self._search.retreat(loss)
        return record and self._with_scaling(record)

    def commit(self, record: Record) -> Move | None:
        """Extend the chain, with a new record or with one from history."""
        move = self._amend(amendments.parse(record.step)) if record.amends else self._learn(record)
        self.head = record.link(self.head)
        self.evaluations += record.evaluations
        return move

    def _learn(self, record: Record) -> Move | None:
        search, scaling = self._search, self.stages.scaling
        values, step = scaling.split(record.step)
        move = search.learn(replace(record, step=step) if scaling.most_bytes else record)
        scaling.advance(values)
        self._renewal = None
        if search.retracts:
            self.convergence.rest = ""
        self.convergence.learn(record.loss, search.converged if search.judges_convergence else None)
        return move

    def _amend(self, amendment: Amendment) -> Move | None:
        ended, before, varied = self.stages.genesis, self._search, self.convergence.varies
        move, self._search = self.stages.advance(amendment), self._create_search()
        self.convergence = self._create_convergence()
        if ended.same_objective(amendment.genesis):
            self._search.succeed(before)
            self.convergence.varies |= varied
        return move
