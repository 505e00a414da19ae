"""`seedswarm join`."""

from __future__ import annotations

import platform
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from seedswarm.errors import UserError
from seedswarm.hub.folder import HubFolder
from seedswarm.hub.roster import PUBLIC
from seedswarm.limits import SHARE_BYTES_PER_SECOND
from seedswarm.noise import threads
from seedswarm.wire.invites import Invite
from seedswarm_cli import quantities, summaries, terminal
from seedswarm_node.engine import Engine, Status
from seedswarm_node.folder import NodeFolder
from seedswarm_node.relaying import RelayVolunteer
from seedswarm_node.volunteer import Volunteer

# Being this many generations behind is shown as catching up.
BEHIND = 8


@dataclass(frozen=True)
class Options:
    objective: str | None
    values: dict[str, str]
    workers: int | None
    name: str | None
    ray: str | None
    share: str | None
    share_rate: str | None
    relay: str | None
    advertise: list[str]


def join(text: str, path: Path | None, options: Options) -> None:
    invite = Invite.decode(text)
    if options.advertise and not options.relay:
        raise UserError("--advertise gives the address in a relay's invites, so it needs --relay")
    if options.share_rate and not options.share:
        raise UserError("--share-rate needs --share")
    if options.advertise:
        Invite(tuple(options.advertise), b"", b"")
    with NodeFolder.claim(path, invite.run) as folder:
        terminal.run(
            _join(invite, folder, options), "stopped; the same command joins again, as the same node"
        )


async def _join(invite: Invite, folder: NodeFolder, options: Options) -> None:
    local = folder.local().updated(options.objective, options.values)
    engine = Engine(
        folder, invite.run, local, options.workers or max(1, threads.available() - 1), options.ray
    )
    volunteer = (RelayVolunteer if options.relay else Volunteer)(
        invite, folder, options.name or platform.node(), engine
    )
    if options.relay and isinstance(volunteer, RelayVolunteer):
        volunteer.relay_at(options.relay, options.advertise, _announce)
    rate = quantities.rate(options.share_rate) if options.share_rate else SHARE_BYTES_PER_SECOND
    sharer = await volunteer.share(options.share, rate) if options.share else None
    status = engine.status
    with terminal.Display().showing() as display:
        display.read = partial(_reading, status)
        ending = await volunteer.run()
    shared = f", and shared {summaries.size(sharer.bytes_sent)} of history" if sharer else ""
    print(
        f"{status.run} {ending.reason}. This node made {status.evaluations:,} evaluations{shared}. Thank you."
    )
    print(f"generation  {ending.generation:,}\ndigest      {ending.digest}\nfolder      {folder.path}")


def _announce(folder: HubFolder) -> None:
    line = terminal.command("seedswarm", "join", folder.invite(PUBLIC.name).encode())
    print(
        f"Relaying at {', '.join(folder.store.note('addresses'))}. Members join with:\n\n  {line}\n",
        flush=True,
    )


def _reading(status: Status) -> terminal.Reading | None:
    if status.target - status.generation > BEHIND:
        detail = f"generation {status.generation:,} of {status.target:,}"
        return terminal.Reading("catching up", status.generation, status.target, detail)
    loss = "" if status.loss is None else f", loss {status.loss:.5g}"
    detail = f"generation {status.generation:,}{loss}, {status.evaluations:,} evaluations here"
    return terminal.Reading(status.run, 0, None, detail) if status.run else None
