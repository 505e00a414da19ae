"""A worker: the only place where a node runs the objective. A process or a tab's sandbox passes it requests."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import partial
from pathlib import Path

from seedswarm.core.arithmetic.parameters import Candidates, Host, Parameters
from seedswarm.core.arrays import Floats
from seedswarm.core.decoders import create_decoder
from seedswarm.core.errors import UserError, describe
from seedswarm.core.history.replay import Replay
from seedswarm.core.limits import MAX_METRICS
from seedswarm.core.rounds.evaluator import Evaluator
from seedswarm.core.wire.reported import Reported
from seedswarm.objectives.compare import Survey
from seedswarm.objectives.reporting import make_report
from seedswarm.objectives.surveying import survey
from seedswarm.runs.building import build
from seedswarm.util import scratch
from seedswarm_node.workers import messages, replies

# A follower keeps the start here, in its working folder.
START_FILE = ".start"
# A longer time-out would overflow a timer.
LONGEST_SECONDS = 1e6


class _StaleError(BaseException):
    """Abandons a stale lease. It is no Exception, which the evaluator would take for the objective's."""


class Worker:
    """Carries out the node's requests. `time_limit` ends the worker if a block takes longer than so many seconds."""

    def __init__(
        self, time_limit: Callable[[float], AbstractContextManager[None]], owners_space: Sequence[Floats] = ()
    ) -> None:
        self.has_failed = False
        """Whether it could not be set up, and takes no more requests."""
        self._time_limit, self._owners_space = time_limit, owners_space
        self._lease = self._dropped = 0

    def drop(self, request: messages.Drop) -> None:
        """Leave a stale lease at the next call of the objective. Any thread may call this."""
        self._dropped = max(self._dropped, request.lease)

    def answer(self, request: object) -> Iterator[bytes | memoryview]:
        """Carry a request out, and yield its replies as they are ready."""
        match request:
            case messages.Build() | messages.Attach():
                try:
                    yield from (
                        self._build(request) if isinstance(request, messages.Build) else self._attach(request)
                    )
                except (UserError, OSError) as error:
                    self.has_failed = True
                    yield replies.failed(error)
            case messages.Evaluate():
                yield from self._evaluate(request)
            case messages.Follow():
                yield replies.verdict(self._follow(request))
            case messages.Report():
                yield replies.reported(self._report(request))

    def _build(self, wanted: messages.Build) -> Iterator[bytes | memoryview]:
        # What an objective writes by a relative path must not meet another worker's. The node removes the folder.
        self._folder = scratch.Folder()
        os.chdir(self._folder.path)
        problem = self._problem = build(
            wanted.proposal, wanted.local, wanted.profile, wanted.surveys, self._owners_space
        )
        found = (
            survey(problem, wanted.proposal, wanted.local) if wanted.surveys else Survey(problem.description)
        )
        space = problem.space if wanted.start_file else None
        return replies.built(found, isinstance(problem.objective, Host), space)

    def _attach(self, attach: messages.Attach) -> Iterator[bytes]:
        problem, self._timeout = self._problem, attach.timeout
        genesis, space = attach.stage, problem.space
        self._stage = genesis.contents
        if attach.shared:
            # A report on few parameters needs their start.
            if space.count > MAX_METRICS:
                space.park(None)
            rule, state = create_decoder(genesis).rule, attach.shared.map(writable=False)
            candidates = Candidates(space, rule, genesis.contents.seed, state)
        else:
            space.park(Path(START_FILE).absolute())
            hold = partial(problem.objective.move_to, attach.device) if attach.device else Parameters
            self._replay = Replay(attach.genesis, space, hold, attach.amendment)
            candidates = self._replay.final
        self._candidates, self._evaluator = candidates, Evaluator(problem.objective, candidates, self._guard)
        self._evaluator.warm_up()
        yield replies.verdict(True)

    def _follow(self, request: messages.Follow) -> bool:
        if request.restart:
            self._replay.restart(request.checkpoint)
        self._replay.apply(request.steps)
        return not request.digest or self._replay.parameters.digest() == request.digest

    def _evaluate(self, request: messages.Evaluate) -> Iterator[bytes]:
        self._lease, self._candidates.scaling = request.lease, request.scaling
        try:
            for (unit, start, stop), coordinates in zip(request.pieces, request.coordinates, strict=True):
                values = self._evaluator.results(request.round, unit, coordinates, slice(start, stop))
                yield replies.results(values, self._evaluator.errors)
        except _StaleError:
            yield replies.STALE

    def _report(self, request: messages.Report) -> Reported:
        self._candidates.scaling = request.scaling
        reported = Reported()
        if request.figures:
            with self._timed(messages.REPORT_CALLS):
                reported = make_report(self._problem, self._stage, self._evaluator.parent)
        if not request.renews:
            return reported
        try:
            with self._timed(messages.REPORT_CALLS):
                return replace(reported, scaling=self._evaluator.renewed_scaling(request.generation).tolist())
        except Exception as error:
            return replace(reported, error=f"the scaling of the inputs was not renewed: {describe(error)}")

    def _guard(self, calls: int) -> AbstractContextManager[None]:
        if self._lease <= self._dropped:
            raise _StaleError
        return self._timed(calls)

    def _timed(self, calls: int) -> AbstractContextManager[None]:
        """End the worker if the block takes longer than so many evaluations may."""
        return (
            self._time_limit(min(self._timeout * calls, LONGEST_SECONDS)) if self._timeout else nullcontext()
        )
