"""A whole run in this process, with no network. It makes the same chain as a swarm does."""

from __future__ import annotations

from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.records import Record
from seedswarm.core.errors import ObjectiveError
from seedswarm.core.rounds.evaluator import Evaluator
from seedswarm.core.rounds.round import Round, first_error
from seedswarm.objectives.loading import Problem, report
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm.search.convergence import TOLERANCE
from seedswarm.search.driver import SearchDriver
from seedswarm.search.rounds import Budget
from seedswarm.search.stopping import Stop, Stopping


class InProcessRun:
    """Runs a search, evaluates its rounds and applies its steps, keeping the records in memory."""

    def __init__(
        self, genesis: Genesis, problem: Problem, tolerance: float = TOLERANCE, workers: int = 1
    ) -> None:
        self.problem, self.budget = problem, Budget(turn=workers)
        self.search = SearchDriver(genesis, tolerance=tolerance)
        self.parameters = Parameters(problem.space, self.search.decoder.rule, genesis.contents.seed)
        self.parameters.scaling = self.search.stages.scaling.values
        self.records: list[Record] = []
        self._evaluator = Evaluator(problem.objective, self.parameters)

    @classmethod
    def of(cls, run: RunFile) -> InProcessRun:
        problem = build(run.proposal, run.local)
        return cls(run.genesis(problem.description), problem)

    def find(self) -> Record:
        """Evaluate the next generation, and return its record without committing it."""
        if self.search.wants_scaling:
            self.search.renew(self._evaluator.renewed_scaling(self.search.generation))
        asked: Round | Record = self.search.ask(self.budget)
        try:
            while isinstance(asked, Round):
                asked = self.search.tell(self.answers(asked))
        except ObjectiveError as error:
            raise ObjectiveError(f"{error}: {first_error(self._evaluator.errors)}") from None
        return asked

    def answers(self, round: Round) -> list[Floats]:
        locate = self.search.decoder.locate
        return [self._evaluator.answer(round, index, locate(round, index)) for index in range(round.units)]

    def commit(self, record: Record) -> None:
        if move := self.search.commit(record):
            self.parameters.apply(move)
        self.parameters.scaling = self.search.stages.scaling.values
        self.records.append(record)

    def report(self) -> dict[str, float]:
        """The objective's own figures for the parameters."""
        return report(self.problem.objective, self._evaluator.parent())

    def step(self, stopping: Stopping) -> Record | None:
        """Find and commit the next record, unless the run is over."""
        if stopping.reason(self.search) or not stopping.admits(record := self.find()):
            return None
        self.commit(record)
        return record

    def run(self, stop: Stop) -> InProcessRun:
        """Take steps until `stop` ends the run."""
        stopping = Stopping(stop)
        while self.step(stopping):
            pass
        return self
