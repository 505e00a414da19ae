"""A whole run in this process, with no network. It makes the same chain as a swarm does."""

from __future__ import annotations

from seedswarm.chain.genesis import Genesis
from seedswarm.chain.records import Record
from seedswarm.errors import ObjectiveError
from seedswarm.objectives.loading import Problem, build
from seedswarm.parameters.state import Parameters
from seedswarm.runs.runfile import RunFile, Stop
from seedswarm.search.driver import Search
from seedswarm.search.evaluator import Evaluator
from seedswarm.search.rounds import Round
from seedswarm.util.arrays import Floats


class Solo:
    def __init__(self, genesis: Genesis, problem: Problem) -> None:
        self.problem = problem
        self.search = Search(genesis)
        self.parameters = Parameters(problem.space, self.search.strategy.rule, genesis.contents.seed)
        self.records: list[Record] = []
        self._evaluator = Evaluator(problem.objective, self.parameters)

    @classmethod
    def of(cls, run: RunFile) -> Solo:
        problem = build(run.proposal, run.local)
        return cls(run.genesis(problem.description), problem)

    def find(self) -> Record:
        """Evaluate the next generation."""
        asked: Round | Record = self.search.ask()
        try:
            while isinstance(asked, Round):
                asked = self.search.tell(self.answers(asked))
        except ObjectiveError as error:
            raise ObjectiveError(f"{error}: {self._evaluator.error}") from None
        return asked

    def answers(self, round: Round) -> list[Floats]:
        return [self._evaluator.answer(round, index) for index in range(round.units)]

    def commit(self, record: Record) -> None:
        if move := self.search.commit(record):
            self.parameters.apply(move)
        self.records.append(record)

    def run(self, stop: Stop) -> Solo:
        """Go on until a count or a loss of `stop`. Parameters that meet the loss are not stepped from."""
        while not stop.spent(self.search.generation, self.search.evaluations, 0):
            record = self.find()
            if stop.met(record.loss):
                break
            self.commit(record)
        return self
