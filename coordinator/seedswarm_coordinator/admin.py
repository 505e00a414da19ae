"""The owner's commands. They write to the run's database, where a live coordinator finds them at once."""

from __future__ import annotations

import math
import re
import time
from typing import Literal

from seedswarm.core.errors import UserError
from seedswarm.core.limits import INVITE_USES
from seedswarm.core.wire.invites import Invite, split_address
from seedswarm_coordinator.hub import lasting_bans
from seedswarm_coordinator.hub.controls import ANCHOR, LOCAL, PUBLIC, VOUCHED, Terms
from seedswarm_coordinator.hub.folder import HubFolder
from seedswarm_coordinator.trust.members import Member


def invites(folder: HubFolder) -> dict[str, Terms]:
    stored = folder.store.controls().invites.values()
    return {terms.name: terms for terms in stored if terms.name != LOCAL.name}


def invite(
    folder: HubFolder,
    name: str | None,
    anchor: bool,
    uses: int | None,
    seconds: float | None,
    addresses: list[str],
    vouched: bool = False,
) -> Invite:
    """Make an invite, or return the existing one of that name."""
    limited = uses is not None or seconds is not None
    if name is None and limited:
        raise UserError("an invite with limits needs a name, by which it can be revoked: add --name")
    if anchor and vouched:
        raise UserError("choose --anchor or --trusted, not both")
    name = name or (ANCHOR if anchor else VOUCHED if vouched else PUBLIC).name
    if not re.fullmatch(r"\w[\w.@-]{0,39}", name) or name == LOCAL.name:
        raise UserError(
            f"{name!r:.60} cannot name an invite; use up to 40 letters, digits and hyphens, not `local`"
        )
    if not addresses and not folder.store.note("addresses"):
        raise UserError(
            "this run has no address yet; start `seedswarm serve` first, or add --advertise HOST:PORT"
        )
    if anchor and folder.key.public != folder.run:
        raise UserError("a relay is its members' only anchor; leave out --anchor")
    for address in addresses:
        split_address(address)
    known = invites(folder).get(name)
    if known and known.revoked:
        raise UserError(f"the invite `{name}` has been revoked; make another with --name")
    if known and (limited or (known.anchor, known.vouched) != (anchor, vouched)):
        kind = "an anchor" if known.anchor else "a trusted" if known.vouched else "a volunteer"
        raise UserError(
            f"`{name}` is already {kind} invite, and its terms cannot change; choose another --name"
        )
    expires = time.time() + seconds if seconds else math.inf
    folder.add_invite(Terms(name, anchor, uses or INVITE_USES, expires, vouched=vouched))
    return folder.invite(name, addresses)


def links_page(folder: HubFolder, privileged: bool) -> str:
    """The URL that a link begins with. Raises UserError if there can be no link, as for a `privileged` invite."""
    if privileged:
        raise UserError(
            "a link is never an anchor's or a trusted one, since others may read it; leave that option out"
        )
    if not (page := folder.store.note("links_page")):
        raise UserError("this run takes no browsers; start `seedswarm serve` with --browser first")
    return page


def revoke(folder: HubFolder, name: str, ban: bool) -> list[Member]:
    """Revoke an invite, and return the members that it admitted.

    Its anchors stop being anchors, and those that it vouched for are audited. All stay unless banned.
    """
    if name not in invites(folder):
        raise UserError(f"there is no invite named {name!r:.60}; there are {', '.join(invites(folder))}")
    members = [member for member in folder.store.members() if member.invite == name]
    with folder.store.transaction():
        folder.store.revoke(name)
        for member in members if ban else ():
            _order(folder, "ban", member)
    return members


def order(folder: HubFolder, action: Literal["ban", "unban"], name: str) -> Member:
    member = next((member for member in folder.store.members() if member.name == name), None)
    if member is None:
        raise UserError(f"there is no node named {name!r:.60}; `seedswarm status` lists them")
    if member.invite == LOCAL.name:
        raise UserError(f"{name} is the coordinator's own anchor; to do without it, serve with --no-anchor")
    _order(folder, action, member)
    return member


def _order(folder: HubFolder, action: Literal["ban", "unban"], member: Member) -> None:
    """This run may never be served again, so the user's other runs are told now."""
    (lasting_bans.add if action == "ban" else lasting_bans.remove)(member.key)
    folder.store.add_order(action, member.key)
