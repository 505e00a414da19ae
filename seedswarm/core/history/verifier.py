"""Verifies a chain that someone else supplies. Nothing extends it without the run's signature."""

from __future__ import annotations

from collections.abc import Iterable

from seedswarm.core.chain import signing
from seedswarm.core.chain.amendments import Amendment
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Checkpoint, Entry
from seedswarm.core.errors import ProtocolError
from seedswarm.core.history.pages import Paging
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb


class ChainVerifier:
    """Tracks a chain's head, and moves it on only by pages and checkpoints that the run's key has signed.

    Its methods raise ProtocolError before they change anything.
    """

    def __init__(
        self,
        signed_by_run: signing.SignatureCheck,
        genesis: Genesis,
        lineage: Lineage,
        generation: int,
        head: bytes,
        stages: Iterable[Amendment] = (),
    ) -> None:
        self.generation, self.head, self.lineage = generation, head, lineage
        self.paging = Paging(genesis, stages)
        self._signed_by_run = signed_by_run

    def extend(self, page: pb.Page) -> list[Entry]:
        entries = codec.decode_page(page, self.generation, self.head)
        for entry in entries:
            self.paging.check(entry.record, entry.generation)
        if any(entry.record.amends for entry in entries[:-1]):
            raise ProtocolError("a page goes on after an amendment")
        if not self.signed(last := entries[-1]):
            raise ProtocolError(
                f"the chain up to generation {last.generation} is not signed by the run's key"
            )
        self.move_to(last)
        return entries

    def move_to(self, entry: Entry) -> None:
        self.generation, self.head = entry.generation, entry.head
        self.paging.add(entry.record)

    def signed(self, entry: Entry) -> bool:
        statement = self.lineage.head_statement(entry.generation, entry.head)
        return self._signed_by_run(entry.signature, statement)

    def jump(self, checkpoint: Checkpoint) -> Checkpoint:
        statement = self.lineage.checkpoint_statement(
            checkpoint.generation, checkpoint.head, checkpoint.totals
        )
        if checkpoint.generation <= self.generation or not self._signed_by_run(
            checkpoint.signature, statement
        ):
            raise ProtocolError("a checkpoint is stale, or not signed by the run's key")
        self.generation, self.head = checkpoint.generation, checkpoint.head
        return checkpoint
