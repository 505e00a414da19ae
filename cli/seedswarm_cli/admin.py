"""The owner's commands: invites, bans and pausing."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from seedswarm.core.errors import UserError
from seedswarm.core.wire.invites import Invite
from seedswarm.util import folders, units
from seedswarm_cli import invitation
from seedswarm_coordinator import admin
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.hub.controls import PUBLIC
from seedswarm_coordinator.hub.folder import HubFolder
from seedswarm_coordinator.trust.members import unchecked_text


def _say(path: Path, line: str) -> None:
    print(line if folders.in_use(path) else f"{line}; this takes effect when the run is next served")


@dataclass(frozen=True)
class Wanted:
    """The options of `invite` that say which invite it is."""

    name: str | None
    anchor: bool
    vouched: bool
    uses: int | None
    expires: str | None
    advertise: tuple[str, ...]

    def made_in(self, folder: HubFolder) -> Invite:
        seconds = units.seconds(self.expires) if self.expires else None
        return admin.invite(
            folder, self.name, self.anchor, self.uses, seconds, list(self.advertise), self.vouched
        )


def link(path: Path, wanted: Wanted, publish: bool | None) -> None:
    """Print an invite as a link for browsers. `publish` puts it on the run's page, or takes any link off."""
    if wanted.advertise:
        raise UserError(
            "a link names the page, so leave out --advertise; `serve --page-url` gives its address"
        )
    with HubFolder.visit(path) as folder:
        page = admin.links_page(folder, wanted.anchor or wanted.vouched)
        made = wanted.made_in(folder)
        if publish is not None:
            folder.store.set_notes(published=[wanted.name or PUBLIC.name, made.link] if publish else None)
        print(page + made.link)


def invite(path: Path, wanted: Wanted, source: str | None, kit: Path | None) -> None:
    """Print an invite or, given a `source` to install from, a whole message for a volunteer."""
    with HubFolder.visit(path) as folder:
        made = wanted.made_in(folder)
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
