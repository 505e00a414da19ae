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
from seedswarm.util.shortages import is_shortage
from seedswarm_node import faults
from seedswarm_node.backoff import Backoff

# A node that has been without its coordinator this long asks its peers for the steps that it missed.
ALONE_SECONDS = 10.0
# Failures of its machine other than shortages, with no work done between them, at which a node gives up.
ATTEMPTS = 5


class OtherRunError(LostError):
    """Every address that answers belongs to another run."""


class ConflictError(UserError):
    """The run's key has signed two histories in one epoch. `evidence` proves it."""

    def __init__(self, **evidence: object) -> None:
        super().__init__("the run's key has signed two different histories in one epoch")
        self.evidence = evidence


@dataclass(frozen=True)
class Retry:
    """A decision to connect again after `seconds`."""

    seconds: float
    complaint: str
    """The cause, for the log. Empty if it would repeat the last one."""
    about_link: bool
    """Whether the cause is a lost or refused connection, which the other end sees too."""


class Recovery:
    """Decides whether and when a node tries again after an error.

    `folder` is only for messages. A member is a node that has joined before.
    """

    def __init__(self, folder: Path, is_member: bool, rng: random.Random, now: float) -> None:
        self.stays = False
        """Whether another run at the address ends this one, with OtherRunError."""
        self._folder, self._is_member = folder, is_member
        self._backoff = Backoff(rng)
        self._faults = 0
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
                cause = faults.describe(error, self._folder)
                self._faults += not is_shortage(error)
                if self._faults >= ATTEMPTS:
                    raise UserError(f"{cause}; put that right, and start this node again") from None
                return self._retry(cause)
        raise error

    def joined(self) -> None:
        self._is_member, self._complaint = True, ""

    def followed(self) -> None:
        """Reset the back-off: an update has been applied, so the connection is sound."""
        self._backoff.reset()

    def evaluated(self) -> None:
        """Reset the count of faults: a lease has been answered, so the machine is sound."""
        self._faults = 0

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


def check_not_ahead(lineage: Lineage, generation: int, prepare: Prepare) -> None:
    """Raise TryLaterError if a node with this chain must wait for its hub to catch up, or to be restored."""
    if (lineage.epoch, generation) > (prepare.lineage.epoch, prepare.welcome.generation):
        raise TryLaterError(
            f"this node holds later history than the other end, which is at generation {prepare.welcome.generation:,}"
        )


def was_overruled(lineage: Lineage, generation: int) -> bool:
    """Whether a chain that is not the coordinator's was signed before a restore, which thus chose another."""
    return generation > 0 and lineage.epoch_at(generation) < lineage.epoch


def kept_after_restore(lineage: Lineage, generation: int, theirs: Lineage) -> int | None:
    """The generations that a node keeps if another's lineage has a later restore, or None. Raises ConflictError."""
    if theirs.epoch == lineage.epoch and theirs != lineage:
        raise ConflictError(lineages=[lineage.data.hex(), theirs.data.hex()])
    if theirs.epoch <= lineage.epoch:
        return None
    return int(min(generation, lineage.shared(theirs)))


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
    paging = Paging(genesis, [prepare.amendment] if prepare.amendment else [])
    if prepare.welcome.generation - generation <= paging.records(generation):
        return False
    needs_history = bool(role.relay or role.share_port or prepare.amendment)
    return needs_history or not create_decoder(genesis).offers_checkpoints
