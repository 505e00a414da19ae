"""A relay's shell in virtual time."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from seedswarm.core import conversation
from seedswarm.core.conversation import Prepare, Task
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm_coordinator.hub.controls import PUBLIC
from seedswarm_coordinator.hub.folder import HubFolder
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.scheduling.leases import Lease
from seedswarm_harness.virtual.hub import CERTIFICATE, VirtualHub
from seedswarm_harness.virtual.network import Stream
from seedswarm_harness.virtual.node import VirtualNode
from seedswarm_relay.logic import Relay


class VirtualRelay(VirtualNode):
    """A simulated node that is also a hub for its members. Its rechecks take no virtual time."""

    def __init__(self, *arguments: Any) -> None:
        """Give the relay its store and its hub."""
        super().__init__(*arguments)
        self.store = store = HubStore(":memory:")
        store.set_notes(run=self._invite.run.hex())
        self.role = replace(self.role, relay=True)
        self.hub = VirtualHub(HubFolder(Path(), self._key, store), self._world.clock, self._make)
        self.hub.folder.add_invite(PUBLIC)
        self.hub.on_poll = self._polled
        self._finishing: tuple[Stream, Task, str] | None = None

    def crash(self, silently: bool = False) -> None:
        super().crash(silently)
        self.hub.crash(silently)

    @property
    def workers(self) -> int:
        return self.hub.core.workers(self.group.workers)

    def _make(self) -> Relay:
        store, now = self.hub.folder.store, self._world.clock.now
        return Relay(self._invite.run, CERTIFICATE, store, self._prepared, self.rng, now)

    def _ready(self, prepare: Prepare) -> pb.FromNode:
        if not self.hub.up:
            self._prepared = prepare
            self.hub.start()
        return super()._ready(prepare)

    def _do(self, stream: Stream, task: Task) -> None:
        for round, unit in self.hub.core.disputed(task):
            self.hub.core.rechecked(round, unit, self._evaluate(round, [unit], 0.0))
        super()._do(stream, task)

    def _followed(self, stream: Stream, task: Task, digest: str) -> None:
        self.hub.core.follow(task, digest, self._world.clock.now)
        self.hub.stir()
        if task.finish:
            self._finishing = stream, task, digest
        elif task.round:
            self._in_hand = task, digest
        else:
            super()._followed(stream, task, digest)

    def _polled(self) -> None:
        core, now = self.hub.core, self._world.clock.now
        if self._finishing and self.hub.over:
            super()._followed(*self._finishing)
            self.hub.crash(silently=False)
        elif self._in_hand and self.stream and (work := core.work(now)):
            (task, digest), self._in_hand = self._in_hand, None
            reply = conversation.reply(task, work, digest)
            self.stream.send_up(self._conversation.resized(reply, self.workers))
        elif lease := core.take_own():
            seconds = self._duration(lease.tally.round, lease.units, bool(lease.split))
            self._later(seconds, partial(self._answer_own, lease, seconds))

    def _answer_own(self, lease: Lease, seconds: float) -> None:
        if lease.tally is self.hub.core.dispatcher.tally:
            work = self._evaluate(lease.round, lease.units, seconds)
            self.hub.core.settle_own(lease, work, self._world.clock.now)
            self.hub.stir()
