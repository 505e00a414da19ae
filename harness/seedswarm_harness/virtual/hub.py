"""A hub's shell in virtual time: the real logic and the real store, with no sockets."""

from __future__ import annotations

import logging
import math
import sqlite3
from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.hub.folder import HubFolder
from seedswarm_coordinator.hub.logic import Hub
from seedswarm_coordinator.hub.output import Output
from seedswarm_harness.virtual.network import Clock, Stream

log = logging.getLogger("seedswarm")

CERTIFICATE = b"virtual"
# Events within this are handled together, as the real shell's loop does. A failed write waits longer.
BATCH_SECONDS, RETRY_SECONDS = 0.001, 0.25

_H = TypeVar("_H", bound=Hub)


class VirtualHub(Generic[_H]):
    """Runs a coordinator's or a relay's logic: it passes events in, stores the changes, then sends."""

    def __init__(self, folder: HubFolder, clock: Clock, make: Callable[[], _H]) -> None:
        self.folder = folder
        self.up = self.over = False
        self.messages = 0
        self.on_poll: Callable[[], None] = lambda: None
        self._clock, self._make = clock, make
        self._streams: dict[int, Stream] = {}
        self._due = math.inf
        self._held: Output | None = None

    def start(self) -> None:
        self.core = self._make()
        self.core.control(self.folder.store.controls(self._clock.now))
        self.up = True
        self._wake(self._clock.now)

    def crash(self, silently: bool) -> None:
        """Stop, and lose all that is not stored. A power cut is silent; a killed process closes its sockets."""
        for stream in self._streams.values():
            stream.sever() if silently else stream.close_down()
        self.up, self._streams, self._held, self._due = False, {}, None, math.inf

    def stir(self) -> None:
        self._wake(self._clock.now + BATCH_SECONDS)

    def accept(self, stream: Stream) -> None:
        self._streams[stream.number] = stream
        self.core.opened(stream.number, self._clock.now)
        self.stir()

    def received(self, stream: Stream, message: pb.FromNode) -> None:
        if stream.number in self._streams:
            self.messages += 1
            self.core.received(stream.number, message, self._clock.now)
            self.stir()

    def closed(self, stream: Stream) -> None:
        if self._streams.pop(stream.number, None):
            self.core.closed(stream.number, self._clock.now)
            self.stir()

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
        self.on_poll()

    def _send(self, output: Output) -> None:
        for number, message in output.messages:
            if stream := self._streams.get(number):
                if message:
                    self.messages += 1
                    stream.send_down(message)
                else:
                    self._streams.pop(number).close_down()
        for event in output.changes.events:
            log.info("%8.1f s  %s", self._clock.now, event)
