"""A worker as a process: it takes requests from its node over pipes, and ends when those close."""

from __future__ import annotations

import faulthandler
import os
import pickle
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from seedswarm.children import reaper, stdin
from seedswarm_node.workers import messages
from seedswarm_node.workers.worker import Worker


class _Pipes:
    """The pipes to the node, moved out of the objective's reach: what that prints goes to standard error."""

    def __init__(self, worker: Worker) -> None:
        requests, self._replies = os.fdopen(stdin.take(), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._worker = worker
        self.requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._listen, args=(requests,), daemon=True).start()

    def send(self, replies: Iterable[bytes | memoryview]) -> None:
        """Send each reply as it comes. None is kept, since one may be a view of a large model's start."""
        for reply in replies:
            try:
                self._replies.write(reply)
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
                self._worker.drop(request)
            else:
                self.requests.put(request)
        _end()


@contextmanager
def _time_limit(seconds: float) -> Iterator[None]:
    # This timer needs no GIL, so it also ends an objective that hangs in compiled code.
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()


def _end() -> None:
    """End this process, even in the middle of an evaluation, and whatever the objective has started."""
    reaper.kill(os.getpid())


def main() -> None:
    worker = Worker(_time_limit)
    pipes = _Pipes(worker)
    while not worker.has_failed:
        pipes.send(worker.answer(pipes.requests.get()))
    _end()
