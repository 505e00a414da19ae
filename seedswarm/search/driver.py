"""Drives a strategy's search by ask and tell, and keeps the chain's head. The coordinator and `minimize` share it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from seedswarm.chain import amendments
from seedswarm.chain.amendments import Amendment
from seedswarm.chain.genesis import Genesis
from seedswarm.chain.records import Record
from seedswarm.parameters.moves import Move
from seedswarm.search import strategies
from seedswarm.search.rounds import Round
from seedswarm.search.stages import StageDecoder
from seedswarm.search.strategies.decoder import Decoder
from seedswarm.search.strategies.search import Asking, Budget, Search
from seedswarm.util.arrays import Floats

_NO_BUDGET = Budget()

Tuned = Mapping[str, Mapping[str, object]]
"""The strategy that an owner has since given a stage's search, by the generation at which that stage began."""


class SearchDriver:
    def __init__(self, genesis: Genesis, tuned: Tuned | None = None) -> None:
        self.genesis, self.stages = genesis, StageDecoder(genesis)
        self._tuned = tuned or {}
        self._search = self._create_search()
        self.head = genesis.head
        self.evaluations = 0
        self._asking: Asking[Record] | None = None

    @property
    def generation(self) -> int:
        return self.stages.generation

    @property
    def decoder(self) -> Decoder[Any]:
        return self.stages.decoder

    def _create_search(self) -> Search[Any, Any]:
        stages = self.stages
        return strategies.create_search(stages.decoder, stages.first, self._tuned.get(str(stages.first)))

    @property
    def converged(self) -> str | None:
        """Why the last record left nothing to gain, or an empty text. None if the strategy cannot tell."""
        return self._search.converged if self._search.judges_convergence else None

    def ask(self, budget: Budget | None = None) -> Round:
        """Begin the next generation, and return its first round. Any unfinished generation is dropped."""
        self._search.budget = budget or _NO_BUDGET
        self._asking = self._search.find()
        return next(self._asking)

    def tell(self, answers: list[Floats]) -> Round | Record:
        """Take a round's answers. Returns a further round, or the record, which counts once it is committed."""
        assert self._asking is not None, "tell follows ask"
        try:
            return self._asking.send(answers)
        except StopIteration as done:
            record: Record = done.value
            return record

    def commit(self, record: Record) -> Move | None:
        """Extend the chain, with a new record or with one from history."""
        move = self._amend(amendments.parse(record.step)) if record.amends else self._search.learn(record)
        self.head = record.link(self.head)
        self.evaluations += record.evaluations
        return move

    def _amend(self, amendment: Amendment) -> Move | None:
        ended, before = self.stages.genesis, self._search
        move, self._search = self.stages.advance(amendment), self._create_search()
        if ended.same_objective(amendment.genesis):
            self._search.succeed(before)
        return move
