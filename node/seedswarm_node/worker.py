"""A worker process: the only place where a node runs the objective."""

from __future__ import annotations

import faulthandler
import os
import pickle
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

import numpy as np

from seedswarm.errors import UserError
from seedswarm.evaluation import Evaluator
from seedswarm.objectives.loading import Problem, build, report
from seedswarm.parameters import Candidates
from seedswarm_node import frames


class _StaleError(BaseException):
    """Passes through the evaluator, which takes any Exception for the objective's."""


class Worker:
    def __init__(self, problem: Problem, attach: frames.Attach, replies: BinaryIO) -> None:
        self._objective, self._timeout, self._replies = problem.objective, attach.timeout, replies
        self._in_hand, state = attach.shared.map(writable=False)
        self._lease = 0
        self._candidates = Candidates(problem.space, attach.rule, attach.seed, state[0])
        self._evaluator = Evaluator(problem.objective, self._candidates, self._guard)
        # Loading a kernel must not be mistaken for a slow objective.
        self._candidates.write(np.empty_like(state[:1]), 0, np.zeros(1, np.int64), np.zeros(1))

    def evaluate(self, request: frames.Evaluate) -> None:
        self._lease = request.lease
        try:
            for unit in request.units:
                values = self._evaluator.answer(request.round, unit)
                _send(self._replies, (values.tobytes(), self._evaluator.error))
        except _StaleError:
            _send(self._replies, None)

    def report(self) -> None:
        try:
            _send(self._replies, (report(self._objective, self._candidates.current()), ""))
        except UserError as error:
            _send(self._replies, ({}, str(error)))

    @contextmanager
    def _guard(self, calls: int) -> Iterator[None]:
        if self._in_hand[0] != self._lease:
            raise _StaleError
        if self._timeout:
            # This timer needs no GIL, so it also ends an objective that hangs in compiled code.
            faulthandler.dump_traceback_later(min(self._timeout * calls, 1e6), exit=True)
        try:
            yield
        finally:
            if self._timeout:
                faulthandler.cancel_dump_traceback_later()


def _send(replies: BinaryIO, message: object) -> None:
    replies.write(frames.frame(message))
    replies.flush()


def _listen(pipe: BinaryIO, requests: queue.SimpleQueue[object]) -> None:
    """The pipe closes however the node ends, and that ends this process even within an evaluation."""
    while len(header := pipe.read(frames.LENGTH.size)) == frames.LENGTH.size:
        requests.put(pickle.loads(pipe.read(frames.LENGTH.unpack(header)[0])))
    os._exit(0)


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Move the pipes out of the objective's reach: what it prints goes to standard error."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return pipes


def _serve(requests: queue.SimpleQueue[object], replies: BinaryIO) -> None:
    wanted = requests.get()
    assert isinstance(wanted, frames.Build)
    try:
        problem = build(wanted.proposal, wanted.local)
    except UserError as error:
        _send(replies, UserError(str(error)))
        return
    _send(replies, (problem.description, problem.space if wanted.send_space else None))
    attach = requests.get()
    assert isinstance(attach, frames.Attach)
    worker = Worker(problem, attach, replies)
    _send(replies, None)
    while True:
        if isinstance(request := requests.get(), frames.Evaluate):
            worker.evaluate(request)
        else:
            worker.report()


def main() -> None:
    # Ctrl-C reaches the whole process group, but it is the node that ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    pipe, replies = _take_pipes()
    requests: queue.SimpleQueue[object] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(pipe, requests), daemon=True).start()
    with suppress(BrokenPipeError):
        _serve(requests, replies)
    os._exit(0)


if __name__ == "__main__":
    main()
