"""The coordinator's shell in virtual time: the real logic and the real store, with no sockets."""

from __future__ import annotations

import logging
import math
import random
import sqlite3
from collections.abc import Callable
from functools import partial

from seedswarm.runfile import RunFile
from seedswarm.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.core import Coordinator
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.output import Output
from seedswarm_harness.virtual.network import Clock, Stream

log = logging.getLogger("seedswarm")

CERTIFICATE = b"virtual"
# Events within this are handled together, as the real shell's loop does. A failed write waits longer.
BATCH_SECONDS, RETRY_SECONDS = 0.001, 0.25


class VirtualCoordinator:
    def __init__(
        self,
        run: RunFile,
        folder: RunFolder,
        clock: Clock,
        rng: random.Random,
        prepare: Callable[[Coordinator], None],
    ) -> None:
        self.folder = folder
        self.up = self.over = False
        self.messages = 0
        self._run, self._clock, self._rng, self._prepare = run, clock, rng, prepare
        self._streams: dict[int, Stream] = {}
        self._due = math.inf
        self._held: Output | None = None
        folder.adopt(run)
        self.start()

    def start(self) -> None:
        now = self._clock.now
        self.core = Coordinator(self._run, self.folder.key, CERTIFICATE, self.folder.saved(), self._rng, now)
        self.core.control(self.folder.store.controls(now))
        self._prepare(self.core)
        self.up = True
        self._wake(now)

    def crash(self, silently: bool) -> None:
        """All that is not stored is lost. A power cut is silent; a killed process closes its sockets."""
        for stream in self._streams.values():
            stream.sever() if silently else stream.close_down()
        self.up, self._streams, self._held, self._due = False, {}, None, math.inf

    def accept(self, stream: Stream) -> None:
        self._streams[stream.number] = stream
        self.core.opened(stream.number, self._clock.now)
        self._wake(self._clock.now + BATCH_SECONDS)

    def received(self, stream: Stream, message: pb.FromNode) -> None:
        if stream.number in self._streams:
            self.messages += 1
            self.core.received(stream.number, message, self._clock.now)
            self._wake(self._clock.now + BATCH_SECONDS)

    def closed(self, stream: Stream) -> None:
        if self._streams.pop(stream.number, None):
            self.core.closed(stream.number, self._clock.now)
            self._wake(self._clock.now + BATCH_SECONDS)

    def _wake(self, time: float) -> None:
        if time < self._due:
            self._due = time
            self._clock.at(time, partial(self._poll, time))

    def _poll(self, due: float) -> None:
        if due != self._due:
            return
        now, self._due = self._clock.now, math.inf
        retried, output = self._held is not None, self._held or self.core.poll(now)
        try:
            if output.changes:
                self.folder.store.save(output.changes)
        except sqlite3.OperationalError:
            self._held = output
            self._wake(now + RETRY_SECONDS)
            return
        self._held = None
        self._send(output)
        self.over = not retried and self.core.over(now)
        self._wake(now if retried else max(self.core.deadline, now + BATCH_SECONDS))

    def _send(self, output: Output) -> None:
        for number, message in output.messages:
            if stream := self._streams.get(number):
                if message:
                    self.messages += 1
                    stream.send_down(message)
                else:
                    self._streams.pop(number).close_down()
        for event in output.events:
            log.info("%8.1f s  %s", self._clock.now, event)
