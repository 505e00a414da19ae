"""Serves a member's stored chain to others: an offer of what it holds, and pages on request."""

from __future__ import annotations

from dataclasses import dataclass

from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Checkpoint
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.history.pages import Paging
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.bounds import HASH_BYTES
from seedswarm.storage.keys import signed_by, verifies
from seedswarm.storage.store import Store


def stored_lineage(store: Store) -> Lineage:
    try:
        return Lineage.read(
            bytes.fromhex(store.note("lineage", "")), signed_by(bytes.fromhex(store.note("run", "")))
        )
    except (ProtocolError, ValueError):
        raise UserError("the stored list of restores is damaged; move chain.db away") from None


def stored_tip(store: Store) -> pb.Offer:
    """The signed end of a stored chain, for `Tip.read`."""
    tip = pb.Offer(lineage=stored_lineage(store).data)
    if last := store.last():
        tip.head.CopyFrom(codec.signed_head(last))
    elif start := store.checkpoint():
        tip.checkpoint.CopyFrom(codec.encode_checkpoint(start))
    return tip


class Archive:
    """Makes offers and pages from a store."""

    def __init__(self, store: Store, genesis: Genesis) -> None:
        self._store, self._genesis = store, genesis

    def offer(self) -> pb.Offer:
        with self._store.transaction(write=False):
            last, start, lineage = self._store.last(), self._store.checkpoint(), stored_lineage(self._store)
        return pb.Offer(
            genesis=self._genesis.data,
            lineage=lineage.data,
            checkpoint=codec.encode_checkpoint(start) if start else None,
            head=codec.signed_head(last) if last else None,
        )

    def page(self, after: int) -> pb.Page:
        with self._store.transaction(write=False):
            end = Paging(self._genesis, self._store.amendments()).end(after)
            entries = list(self._store.entries(after, end))
        if not entries or entries[0].generation != after + 1:
            raise ProtocolError(f"generation {after + 1} was asked for, and not offered")
        return codec.encode_page(entries)


@dataclass(frozen=True)
class Tip:
    """Where a copy of the chain ends. The run's key has signed all of it. At generation 0, `head` is empty."""

    lineage: Lineage
    generation: int
    head: bytes

    @classmethod
    def read(cls, message: pb.Offer, run: bytes) -> Tip:
        lineage, end, start = Lineage.read(message.lineage, signed_by(run)), message.head, message.checkpoint
        ends, statements = [(0, b"")], []
        if message.HasField("checkpoint"):
            ends.append((start.generation, start.head))
            statements.append((start.signature, lineage.checkpoint_statement(*ends[-1], start.totals)))
        if end.generation:
            ends.append((end.generation, end.head))
            statements.append((end.signature, lineage.head_statement(*ends[-1])))
        # A checkpoint's statement pads a short hash, which would then pass for another one.
        is_whole = all(len(head) == HASH_BYTES for _, head in ends[1:])
        if not (is_whole and all(verifies(run, *signed) for signed in statements)):
            raise ProtocolError("the history on offer is not signed by the run's key")
        return cls(lineage, *max(ends))


@dataclass(frozen=True)
class Offer:
    """What a source of history says that it holds.

    The run's key has signed `generation`. Whether the genesis and the pages lead there is not yet checked.
    """

    genesis: Genesis
    lineage: Lineage
    checkpoint: Checkpoint | None
    generation: int

    @classmethod
    def read(cls, message: pb.Offer, run: bytes) -> Offer:
        tip = Tip.read(message, run)
        start = codec.decode_checkpoint(message.checkpoint) if message.HasField("checkpoint") else None
        try:
            genesis = Genesis.parse(message.genesis)
            Paging(genesis)
        except UserError as error:
            raise ProtocolError(str(error)) from None
        return cls(genesis, tip.lineage, start, tip.generation)

    @property
    def first(self) -> int:
        """The generation from which the source's pages follow on."""
        return self.checkpoint.generation if self.checkpoint else 0
