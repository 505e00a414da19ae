"""What the owner decides: the terms of invites, bans and pauses."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Literal

from seedswarm.core.limits import INVITE_USES


@dataclass(frozen=True)
class Terms:
    """What an invite allows."""

    name: str
    anchor: bool
    uses: int
    expires: float = math.inf
    revoked: bool = False
    vouched: bool = False
    """Whether its members are trusted at once, and only spot-checked."""


# Every run has these: for volunteers, for the owner's other machines, and for the anchor that `serve` starts.
PUBLIC = Terms("public", False, INVITE_USES)
ANCHOR = Terms("anchor", True, INVITE_USES)
LOCAL = Terms("local", True, INVITE_USES)
# This one is made when the owner first asks for it.
VOUCHED = Terms("trusted", False, INVITE_USES, vouched=True)
# No invite has this name: it stands for the forgotten one of a member that returns after a restore.
TICKET = Terms("(restored)", False, 0)


@dataclass(frozen=True)
class Order:
    """The owner's order to ban or unban the member with `key`."""

    number: int
    action: Literal["ban", "unban"]
    key: str


@dataclass(frozen=True)
class Controls:
    """All that the owner can change while a run is live. Times are on the coordinator's clock."""

    invites: dict[bytes, Terms]
    """Each invite's terms, by the hash of its secret."""
    paused: bool = False
    orders: list[Order] = field(default_factory=list)
