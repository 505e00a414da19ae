"""The owner's commands: invites, bans and pausing."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from seedswarm.util import folders, units
from seedswarm_cli import invitation
from seedswarm_coordinator import admin
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.hub.folder import HubFolder
from seedswarm_coordinator.trust.members import unchecked_text


def _say(path: Path, line: str) -> None:
    print(line if folders.in_use(path) else f"{line}; this takes effect when the run is next served")


def invite(
    path: Path,
    name: str | None,
    anchor: bool,
    vouched: bool,
    uses: int | None,
    expires: str | None,
    advertise: tuple[str, ...],
    source: str | None,
    kit: Path | None,
) -> None:
    """Print an invite or, given a `source` to install from, a whole message for a volunteer."""
    with HubFolder.visit(path) as folder:
        seconds = units.seconds(expires) if expires else None
        made = admin.invite(folder, name, anchor, uses, seconds, list(advertise), vouched)
        print(invitation.message(folder, made, source, kit) if source else made.encode())
        if source and kit:
            from seedswarm_cli import kits

            kits.warn_if_unfit(kit, folder.store)


def revoke(path: Path, name: str, ban: bool) -> None:
    with HubFolder.visit(path) as folder:
        count = len(admin.revoke(folder, name, ban))
        terms = admin.invites(folder)[name]
    line = f"the invite `{name}` is revoked"
    if count:
        fate = "no longer anchors" if terms.anchor else "now audited" if terms.vouched else "still members"
        line += f", and the nodes that it admitted ({count:,}) are {'banned' if ban else fate}"
    _say(path, line)


def order(path: Path, action: Literal["ban", "unban"], name: str) -> None:
    with HubFolder.visit(path) as folder:
        member = admin.order(folder, action, name)
    if action == "ban":
        _say(path, f"{name} is banned; its answers {unchecked_text(member.unchecked)}")
    else:
        _say(path, f"{name} may join again")


def set_paused(path: Path, paused: bool) -> None:
    with RunFolder.visit(path) as folder:
        folder.store.set_notes(paused=paused)
    _say(path, "the run pauses after its current generation" if paused else "the run goes on")
