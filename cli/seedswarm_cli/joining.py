"""`seedswarm join`."""

from __future__ import annotations

import platform
from functools import partial
from pathlib import Path

from seedswarm.noise import threads
from seedswarm.objectives.local import Local
from seedswarm.wire.invites import Invite
from seedswarm_cli import terminal
from seedswarm_node.engine import Engine, Status
from seedswarm_node.folder import NodeFolder
from seedswarm_node.volunteer import Volunteer

# Being this many generations behind is shown as catching up.
BEHIND = 8


def join(
    text: str,
    objective: str | None,
    values: dict[str, str],
    workers: int | None,
    path: Path | None,
    name: str | None,
    ray: str | None,
) -> None:
    invite = Invite.decode(text)
    with NodeFolder.claim(path, invite.run) as folder:
        local, workers = folder.local().updated(objective, values), workers or max(1, threads.available() - 1)
        work = _join(invite, folder, name or platform.node(), local, workers, ray)
        terminal.run(work, "stopped; the same command joins again, as the same node")


async def _join(
    invite: Invite, folder: NodeFolder, name: str, local: Local, workers: int, ray: str | None
) -> None:
    volunteer = Volunteer(invite, folder, name, Engine(folder, invite.run, local, workers, ray))
    status = volunteer.engine.status
    with terminal.Display().showing() as display:
        display.read = partial(_reading, status)
        ending = await volunteer.run()
    print(f"{status.run} {ending.reason}. This node made {status.evaluations:,} evaluations. Thank you.")
    print(f"generation  {ending.generation:,}\ndigest      {ending.digest}\nfolder      {folder.path}")


def _reading(status: Status) -> terminal.Reading | None:
    if status.target - status.generation > BEHIND:
        detail = f"generation {status.generation:,} of {status.target:,}"
        return terminal.Reading("catching up", status.generation, status.target, detail)
    loss = "" if status.loss is None else f", loss {status.loss:.5g}"
    detail = f"generation {status.generation:,}{loss}, {status.evaluations:,} evaluations here"
    return terminal.Reading(status.run, 0, None, detail) if status.run else None
