"""A volunteer's work for one run, and what it prints at the start, meanwhile and at the end."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from seedswarm.core.chain.genesis import Contents
from seedswarm.core.conversation import Prepare
from seedswarm.core.errors import UserError, printable
from seedswarm.core.limits import MAX_NAME_BYTES, SHARE_BYTES_PER_SECOND
from seedswarm.core.wire.invites import Invite, check_addresses
from seedswarm.kits.confinement import Confinement, Permissions
from seedswarm.objectives.local import Local
from seedswarm.util import machine, units
from seedswarm_cli import join_progress
from seedswarm_cli.output import terminal
from seedswarm_cli.remembered import Remembered
from seedswarm_node import power
from seedswarm_node.client import Ending
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.peers.serve import Sharer
from seedswarm_node.status import Status
from seedswarm_node.volunteer import Volunteer

Vet = Callable[[Prepare], Awaitable[None]]


@dataclass(frozen=True)
class Options(Permissions, Remembered):
    """The options of `join`, with None for one that was not given.

    A node's folder stores these, so a field added later needs a default.
    """

    workers: int | None = None
    name: str | None = None
    ray: str | None = None
    share: str | None = None
    share_rate: float | None = None
    relay: str | None = None
    advertise: Sequence[str] | None = None
    stay: bool | None = None
    on_battery: bool | None = None

    qualifiers: ClassVar = {"relay": ("advertise",), "share": ("share_rate",)}

    @property
    def worker_count(self) -> int:
        return self.workers or max(1, machine.cores() - 1)

    def check(self) -> None:
        if self.advertise and not self.relay:
            raise UserError("--advertise gives the address in a relay's invites, so it needs --relay")
        if self.share_rate and not self.share:
            raise UserError("--share-rate needs --share")
        if self.advertise:
            check_addresses(self.advertise)


class JoinedRun:
    """Runs a node for one run, shows its progress, and prints a summary at the end."""

    def __init__(self, invite: Invite, folder: NodeFolder, local: Local, options: Options) -> None:
        self.invite, self.folder, self.local, self.options = invite, folder, local, options
        self.vet: Vet | None = None
        self.confinement: Confinement | None = None
        self.on_joined: Callable[[], None] = lambda: None
        self.has_joined = False
        self._status = Status()
        self._sharers: list[Sharer] = []
        self._volunteer: Volunteer | None = None

    @property
    def certificate(self) -> bytes:
        """The coordinator's certificate, from when this node last reached it."""
        return self._volunteer.certificate if self._volunteer else b""

    async def work(self) -> None:
        try:
            with terminal.showing(lambda: join_progress.reading(self._status, time.monotonic())):
                ending = await (self._run() if self.options.on_battery else power.while_plugged_in(self._run))
        except asyncio.CancelledError:
            if self.has_joined:
                self._print_summary(f"Leaving {self._status.run}", "")
            raise
        self._print_summary(f"{self._status.run} {ending.reason}", ending.digest)

    async def _run(self) -> Ending:
        options = self.options
        parts = self.folder, self.invite.run, self.local, options.worker_count, options.ray
        engine = Engine(*parts, polite=True, confinement=self.confinement)
        engine.status = self._status
        volunteer = self._volunteer = self._create_volunteer(engine)
        volunteer.vet, volunteer.recovery.stays = self.vet, bool(options.stay)
        volunteer.on_joined = partial(self._joined, engine)
        if options.share:
            rate = options.share_rate or SHARE_BYTES_PER_SECOND
            self._sharers.append(await volunteer.share(options.share, rate))
        try:
            return await volunteer.run()
        finally:
            if not options.on_battery and power.on_battery():
                self._status.obstacle = "this machine is on its battery"

    def _create_volunteer(self, engine: Engine) -> Volunteer:
        options = self.options
        parts = self.invite, self.folder, _node_name(options.name, self.folder), engine
        if not options.relay:
            return Volunteer(*parts)
        from seedswarm_relay.client import RelayVolunteer  # A hub, which other nodes do without.

        relay = RelayVolunteer(*parts)
        relay.relay_at(options.relay, list(options.advertise or ()), _announce)
        return relay

    def _joined(self, engine: Engine, prepare: Prepare) -> None:
        if self.has_joined:
            return
        self.has_joined, self.vet = True, None
        is_new = not self.folder.store.note("options")
        self.on_joined()
        assert isinstance(prepare.proposal, Contents)
        run, workers = prepare.proposal, engine.pool.size
        task = f"{printable(run.use, 200)}, {units.counted(run.description.count, 'parameter')}"
        if self.options.ray:
            cores = f"{units.counted(workers, 'worker')} of the Ray cluster"
        else:
            cores = f"{min(workers, machine.cores())} of {units.counted(machine.cores(), 'core')}"
        terminal.say(
            f"Working for {run.title} ({task}) on {cores} at low priority, in about "
            f"{round(self._status.memory_bytes / 1e6, -1):,.0f} MB of memory. Ctrl-C stops at any time."
        )
        if is_new and not self.options.name:
            terminal.say(f"Others know this node as {_node_name(None, self.folder)}.")
        if prepare.description:
            terminal.say(f"Its owner says: {prepare.description}")
        if prepare.page:
            terminal.say(f"Watch the run at http://{prepare.page}/")

    def _print_summary(self, title: str, digest: str) -> None:
        status, sent = self._status, sum(sharer.bytes_sent for sharer in self._sharers)
        shared = f", and shared {units.size(sent)} of history" if self._sharers else ""
        made = f"{units.counted(status.evaluations, 'evaluation')} in {units.duration(status.busy_seconds)}"
        facts = {"generation": f"{status.generation:,}", "share": join_progress.standing(status)}
        facts |= {"digest": digest, "folder": str(self.folder.path)}
        print(f"{title}. This node made {made} of work{shared}. Thank you.")
        print(*(f"{name:<12}{value}" for name, value in facts.items() if value), sep="\n", flush=True)


def _announce(invite: Invite) -> None:
    line = terminal.command("seedswarm", "join", invite.encode())
    print(f"Relaying at {', '.join(invite.addresses)}. Members join with:\n\n  {line}\n", flush=True)


def _node_name(wanted: str | None, folder: NodeFolder) -> str:
    """The node's name, or else one that tells nothing about it. One that is too long is cut, and the volunteer told."""
    name = printable(wanted or folder.anonymous_name, 2 * MAX_NAME_BYTES)
    if len(name.encode()) > MAX_NAME_BYTES:
        name = printable(name, MAX_NAME_BYTES - len("…".encode())).rstrip() + "…"
        terminal.say(f'a name may have {MAX_NAME_BYTES} bytes, so this node is shown as "{name}"')
    return name
