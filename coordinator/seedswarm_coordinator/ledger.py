"""The coordinator's chain: it signs each record and each checkpoint."""

from __future__ import annotations

from dataclasses import replace

from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Checkpoint, Entry, Record
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.history.pages import RECENT_ENTRIES, History, Pages
from seedswarm.core.history.verifier import ChainVerifier
from seedswarm.search.driver import SearchDriver, Tuned
from seedswarm.storage.chain_check import ChainError, check_entries
from seedswarm.storage.keys import Key, signed_by

REBUILD = "move chain.db away, and rebuild it from the members with `seedswarm restore`"


class RecordError(UserError):
    """The coordinator made a record that nodes would refuse."""


class Ledger(Pages):
    """Signs and serves the chain. At the start it checks and replays the stored records."""

    def __init__(
        self, genesis: Genesis, key: Key, lineage: Lineage, history: History, tuned: Tuned | None = None
    ) -> None:
        super().__init__(genesis, lineage, history)
        self.search = SearchDriver(genesis, tuned)
        self._key = key
        self._checkpoint: Checkpoint | None = None
        verifier = ChainVerifier(signed_by(key.public), genesis, lineage, 0, genesis.head)
        try:
            for entry in check_entries(verifier, history(0, 1 << 62), self.search.commit):
                self.add(entry)
        except ChainError as error:
            raise UserError(
                f"{error}; keep what precedes it with `seedswarm fork DIR --at {error.sound} --dir NEW`, or {REBUILD}"
            ) from None

    def commit(self, record: Record) -> Entry:
        """Sign the next record. One that nodes would refuse raises RecordError, and changes nothing."""
        # Adding zero turns −0.0 into 0.0. SQLite would do so too, but after the record was hashed.
        record = replace(record, loss=record.loss + 0.0, gap=record.gap + 0.0)
        try:
            self._paging.check(record, self.generation + 1)
            self.search.commit(record)
        except (ProtocolError, ValueError) as error:
            raise RecordError(
                f"generation {self.generation + 1} was not signed, since nodes would refuse it: {error}; "
                "the chain is sound, and serving it again repeats that generation"
            ) from None
        place = self.search.generation, self.search.head
        entry = Entry(place[0], record, place[1], self._key.sign(self.lineage.head_statement(*place)))
        self.add(entry)
        return entry

    def checkpoint(self, after: int, keeps_history: bool) -> Checkpoint | None:
        """A signed checkpoint for a node so far behind that history would cost it much more; otherwise None."""
        decoder = self.search.decoder
        if keeps_history or self.search.stages.amendment or not decoder.offers_checkpoints:
            return None
        if self.generation - after <= RECENT_ENTRIES:
            return None
        if not self._checkpoint or self._checkpoint.generation != self.generation:
            fields = self.generation, self.search.head, self.search.stages.packed_totals() or b""
            self._checkpoint = Checkpoint(*fields, self._key.sign(self.lineage.checkpoint_statement(*fields)))
        return self._checkpoint
