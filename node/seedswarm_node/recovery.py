"""Decides how a node recovers from an error, an outage, or a chain that is not the coordinator's. It does no I/O.

The real node and the simulated one both carry these decisions out.
"""

from __future__ import annotations

import math
import random
import sqlite3
from dataclasses import dataclass
from pathlib import Path

from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Entry
from seedswarm.core.conversation import Prepare, Role, TryLaterError
from seedswarm.core.decoders import create_decoder
from seedswarm.core.errors import LostError, ProtocolError, UserError
from seedswarm.core.history.pages import Paging
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.storage.keys import verifies
from seedswarm_node.backoff import Backoff
from seedswarm_node.faults import Faults

# A node that has been without its coordinator this long asks its peers for the steps that it missed.
ALONE_SECONDS = 10.0


class OtherRunError(LostError):
    """Every address that answers belongs to another run."""


class ConflictError(UserError):
    """The run's key has signed two histories in one epoch. `evidence` proves it."""

    def __init__(self, **evidence: object) -> None:
        super().__init__("the run's key has signed two different histories in one epoch, so this node stops")
        self.evidence = evidence


@dataclass(frozen=True)
class Retry:
    """A decision to connect again after `seconds`."""

    seconds: float
    complaint: str
    """The cause, for the log. Empty if it would repeat the last one."""
    about_link: bool
    """Whether the cause is a lost or refused connection, which the other end sees too."""


@dataclass(frozen=True)
class Restore:
    """A decision to take on the lineage of a restore, and keep only the generations that it shares."""

    lineage: Lineage
    held: int
    kept: int

    @property
    def rolls_back(self) -> bool:
        return self.kept < self.held


class Recovery:
    """Decides whether and when a node tries again after an error.

    `folder` is only for messages. A member is a node that has joined before.
    """

    def __init__(self, folder: Path, is_member: bool, rng: random.Random, now: float) -> None:
        self.stays = False
        """Whether another run at the address ends this one, with OtherRunError."""
        self._is_member = is_member
        self._backoff, self._faults = Backoff(rng), Faults(folder)
        self._complaint = ""
        self._alone_at = now + ALONE_SECONDS

    def failed(self, error: Exception) -> Retry:
        """Decide when to try again after an error. Raises if the node should stop."""
        match error:
            case OtherRunError() if not self._is_member:
                # To a member, another run at the address is an outage; to a newcomer, a wrong invite.
                raise UserError(str(error)) from None
            case OtherRunError() if self.stays:
                raise error
            case LostError() | TryLaterError():
                return self._retry(str(error), about_link=True)
            case ProtocolError():
                return self._retry(f"the coordinator broke the protocol: {error}")
            case OSError() | sqlite3.Error():
                return self._retry(self._faults.count(error))
        raise error

    def joined(self) -> None:
        self._is_member, self._complaint = True, ""

    def followed(self) -> None:
        """Reset the back-off: an update has been applied, so the connection is sound."""
        self._backoff.reset()

    def evaluated(self) -> None:
        """Reset the count of faults: a lease has been answered, so the machine is sound."""
        self._faults.reset()

    def disconnected(self, now: float) -> None:
        self._alone_at = now + ALONE_SECONDS

    def turns_to_peers(self, known: list[str], now: float) -> bool:
        """Whether to ask peers before the next attempt to connect. That happens once in an outage."""
        if due := bool(known) and now >= self._alone_at:
            self._alone_at = math.inf
        return due

    def _retry(self, complaint: str, about_link: bool = False) -> Retry:
        repeated, self._complaint = complaint == self._complaint, complaint
        return Retry(self._backoff.next(), "" if repeated else complaint, about_link)


def is_ahead(lineage: Lineage, generation: int, prepare: Prepare) -> bool:
    """Whether a node with this chain should offer it to the coordinator, rather than work."""
    return (lineage.epoch, generation) > (prepare.lineage.epoch, prepare.generation)


def restore_to_follow(lineage: Lineage, generation: int, theirs: Lineage) -> Restore | None:
    """What a node with this chain does about another's list of restores. Raises ConflictError."""
    if theirs.epoch == lineage.epoch and theirs != lineage:
        raise ConflictError(lineages=[lineage.data.hex(), theirs.data.hex()])
    if theirs.epoch <= lineage.epoch:
        return None
    return Restore(theirs, generation, int(min(generation, lineage.shared(theirs))))


def check_divergence(run: bytes, lineage: Lineage, mine: Entry | None, theirs: pb.SignedHead) -> None:
    """Raise ConflictError if the run's key has signed both of two different heads."""
    if not mine or mine.generation != theirs.generation or mine.head == theirs.head:
        return
    if verifies(run, theirs.signature, lineage.head_statement(theirs.generation, theirs.head)):
        heads = [{"head": each.head.hex(), "signature": each.signature.hex()} for each in (mine, theirs)]
        raise ConflictError(epoch=lineage.epoch_at(mine.generation), generation=mine.generation, heads=heads)


def wants_peers(generation: int, prepare: Prepare, role: Role) -> bool:
    """Whether a joiner at `generation` takes the history from peers, to spare the coordinator.

    Less than a page is not worth a connection, and a checkpoint is less than any history.
    """
    genesis = prepare.genesis
    assert genesis is not None
    if prepare.generation - generation <= Paging(
        genesis, [prepare.amendment] if prepare.amendment else []
    ).records(generation):
        return False
    return (
        bool(role.relay or role.share_port or prepare.amendment)
        or not create_decoder(genesis).offers_checkpoints
    )
