"""A virtual clock, and streams over simulated links."""

from __future__ import annotations

import heapq
import random
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import Protocol

from google.protobuf.message import Message

from seedswarm.core.limits import KEEPALIVE_SECONDS, KEEPALIVE_TIMEOUT_SECONDS
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_harness.links import Line, Link

# What gRPC, HTTP/2 and TLS add to a message, and the round trips before a stream opens.
FRAMING_BYTES = 36
CONNECT_ROUND_TRIPS = 5
SILENCE_SECONDS = KEEPALIVE_SECONDS + KEEPALIVE_TIMEOUT_SECONDS


class Clock:
    """Virtual time: a queue of actions, each run at its time."""

    def __init__(self) -> None:
        self.now = 0.0
        self._events: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()

    def at(self, time: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._events, (max(time, self.now), next(self._order), action))

    def after(self, seconds: float, action: Callable[[], None]) -> None:
        self.at(self.now + seconds, action)

    def step(self) -> None:
        self.now, _, action = heapq.heappop(self._events)
        action()


class Access:
    """One node's link, which outlives its streams."""

    def __init__(self, link: Link, rng: random.Random) -> None:
        self.up, self.down = Line(link.up, rng), Line(link.down, rng)
        self.bytes_up = self.bytes_down = 0
        self.cut_until = 0.0
        self.connect_seconds = CONNECT_ROUND_TRIPS * (link.up.latency_ms + link.down.latency_ms) / 1000


class ServerEnd(Protocol):
    def received(self, stream: Stream, message: pb.FromNode) -> None: ...
    def closed(self, stream: Stream) -> None: ...


class NodeEnd(Protocol):
    def received(self, stream: Stream, message: pb.FromCoordinator) -> None: ...
    def closed(self, stream: Stream) -> None: ...


class Stream:
    """A connection between a node and a hub, ordered and reliable until it breaks.

    Each end ignores a stream that it has closed or forgotten.
    """

    def __init__(self, number: int, clock: Clock, access: Access, server: ServerEnd, node: NodeEnd) -> None:
        self.number = number
        self.duplicate_up = self.duplicate_down = False
        """Whether to deliver the next message in that direction twice."""
        self._clock, self._access, self._server, self._node = clock, access, server, node
        self._broken = False
        reset = min(access.up.next_reset(clock.now), access.down.next_reset(clock.now))
        if reset < float("inf"):
            clock.at(reset, partial(self.sever, 0.0))

    def send_up(self, message: pb.FromNode) -> None:
        deliver = partial(self._server.received, self, message)
        for _ in range(2 if self.duplicate_up else 1):
            self._access.bytes_up += self._carry(self._access.up, message, deliver)
        self.duplicate_up = False

    def send_down(self, message: pb.FromCoordinator) -> None:
        deliver = partial(self._node.received, self, message)
        for _ in range(2 if self.duplicate_down else 1):
            self._access.bytes_down += self._carry(self._access.down, message, deliver)
        self.duplicate_down = False

    def close_up(self) -> None:
        self._carry(self._access.up, None, partial(self._server.closed, self))

    def close_down(self) -> None:
        self._carry(self._access.down, None, partial(self._node.closed, self))

    def sever(self, noticed_after: float = SILENCE_SECONDS) -> None:
        """Lose all that is on its way. By default both ends learn of it only when a keepalive fails."""
        if not self._broken:
            self._broken = True
            self._clock.after(noticed_after, partial(self._server.closed, self))
            self._clock.after(noticed_after, partial(self._node.closed, self))

    def _carry(self, line: Line, message: Message | None, deliver: Callable[[], None]) -> int:
        if self._broken:
            return 0
        size = FRAMING_BYTES + (message.ByteSize() if message else 0)
        arrival = None if self._clock.now < self._access.cut_until else line.send(self._clock.now, size)
        if arrival is None:
            self.sever()
        else:
            self._clock.at(arrival, lambda: None if self._broken else deliver())
        return size
