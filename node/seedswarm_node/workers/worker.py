"""A worker process: the only place where a node runs the objective."""

from __future__ import annotations

import faulthandler
import os
import pickle
import queue
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from seedswarm.children import reaper, stdin
from seedswarm.core.arithmetic.parameters import Candidates, Host, Parameters
from seedswarm.core.decoders import create_decoder
from seedswarm.core.errors import UserError
from seedswarm.core.history.replay import Replay
from seedswarm.core.rounds.evaluator import Evaluator
from seedswarm.objectives.compare import Survey
from seedswarm.objectives.loading import Problem, report
from seedswarm.objectives.naming import named_values
from seedswarm.objectives.surveying import survey
from seedswarm.runs.building import build
from seedswarm.util import scratch
from seedswarm_node.workers import messages, replies
from seedswarm_node.workers.replies import Reported

# A follower keeps the start here, in its working folder.
START_FILE = ".start"


class _StaleError(BaseException):
    """Abandons a stale lease. It is no Exception, which the evaluator would take for the objective's."""


class _Pipes:
    """The pipes to the node, moved out of the objective's reach: what that prints goes to standard error."""

    def __init__(self) -> None:
        requests, self._replies = os.fdopen(stdin.take(), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.dropped = 0
        self.requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()

    def send(self, *parts: bytes | memoryview) -> None:
        try:
            self._replies.writelines(parts)
            self._replies.flush()
        except OSError:
            # The node has gone. Windows reports that as an invalid argument, not as a broken pipe.
            _end()

    def _listen(self, pipe: BinaryIO) -> None:
        """Read requests until the pipe closes, as it does however the node ends; then exit, even mid-evaluation."""
        while len(header := pipe.read(messages.LENGTH.size)) == messages.LENGTH.size:
            (length,) = messages.LENGTH.unpack(header)
            if len(body := pipe.read(length)) < length:
                break
            request = pickle.loads(body)
            if isinstance(request, messages.Drop):
                self.dropped = max(self.dropped, request.lease)
            else:
                self.requests.put(request)
        _end()


class Worker:
    """Carries out the node's requests, once the objective is built."""

    def __init__(self, problem: Problem, attach: messages.Attach, pipes: _Pipes) -> None:
        self._problem, self._timeout, self._pipes = problem, attach.timeout, pipes
        self._lease = 0
        genesis, space = attach.stage, problem.space
        if attach.shared:
            space.park(None)
            rule, state = create_decoder(genesis).rule, attach.shared.map(writable=False)
            candidates = Candidates(space, rule, genesis.contents.seed, state)
        else:
            space.park(Path(START_FILE).absolute())
            hold = partial(problem.objective.move_to, attach.device) if attach.device else Parameters
            self._replay = Replay(attach.genesis, space, hold, attach.amendment)
            candidates = self._replay.final
        self._evaluator = Evaluator(problem.objective, candidates, self._guard)
        self._evaluator.warm_up()

    def follow(self, request: messages.Follow) -> bool:
        if request.restart:
            self._replay.restart(request.checkpoint)
        self._replay.apply(request.steps)
        return not request.digest or self._replay.parameters.digest() == request.digest

    def evaluate(self, request: messages.Evaluate) -> None:
        self._lease = request.lease
        try:
            for (unit, start, stop), coordinates in zip(request.pieces, request.coordinates, strict=True):
                values = self._evaluator.results(request.round, unit, coordinates, slice(start, stop))
                self._pipes.send(replies.results(values, self._evaluator.errors))
        except _StaleError:
            self._pipes.send(replies.STALE)

    def report(self) -> Reported:
        try:
            with self._timed(messages.REPORT_CALLS):
                named = named_values(self._problem, self._evaluator.parent())
                figures = report(self._problem.objective, self._evaluator.parent())
                return Reported(figures, named.values, named.slopes)
        except UserError as error:
            return Reported(error=str(error))

    def _guard(self, calls: int) -> AbstractContextManager[None]:
        if self._lease <= self._pipes.dropped:
            raise _StaleError
        return self._timed(calls)

    @contextmanager
    def _timed(self, calls: int) -> Iterator[None]:
        """End this process if the block takes longer than so many evaluations may."""
        if self._timeout:
            # This timer needs no GIL, so it also ends an objective that hangs in compiled code.
            faulthandler.dump_traceback_later(min(self._timeout * calls, 1e6), exit=True)
        try:
            yield
        finally:
            if self._timeout:
                faulthandler.cancel_dump_traceback_later()


def _set_up(pipes: _Pipes) -> Worker:
    wanted: messages.Build = pipes.requests.get()
    problem = build(wanted.proposal, wanted.local, wanted.profile, is_first=wanted.surveys)
    found = survey(problem, wanted.proposal, wanted.local) if wanted.surveys else Survey(problem.description)
    space = problem.space if wanted.start_file else None
    pipes.send(*replies.built(found, isinstance(problem.objective, Host), space))
    worker = Worker(problem, pipes.requests.get(), pipes)
    pipes.send(replies.verdict(True))
    return worker


def _serve(pipes: _Pipes) -> None:
    try:
        # What an objective writes by a relative path must not meet another worker's. The node removes the folder.
        folder = scratch.Folder()
        os.chdir(folder.path)
        worker = _set_up(pipes)
    except (UserError, OSError) as error:
        pipes.send(replies.failed(error))
        return
    while True:
        match pipes.requests.get():
            case messages.Evaluate() as request:
                worker.evaluate(request)
            case messages.Follow() as steps:
                pipes.send(replies.verdict(worker.follow(steps)))
            case _:
                pipes.send(replies.reported(worker.report()))


def _end() -> None:
    """End this process, even in the middle of an evaluation, and whatever the objective has started."""
    reaper.kill(os.getpid())


def main() -> None:
    _serve(_Pipes())
    _end()
