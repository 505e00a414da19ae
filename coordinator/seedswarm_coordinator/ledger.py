"""The coordinator's chain: it signs each record and each checkpoint."""

from __future__ import annotations

from seedswarm.chain import Checkpoint, Entry, Record
from seedswarm.errors import UserError
from seedswarm.genesis import Genesis
from seedswarm.history.lineage import Lineage
from seedswarm.history.pages import RECENT_ENTRIES, History, Pages
from seedswarm.keys import Key
from seedswarm.search import Search
from seedswarm.strategies.subspace import Subspace
from seedswarm.strategies.totals import pack_totals


class Ledger(Pages):
    def __init__(self, genesis: Genesis, key: Key, lineage: Lineage, history: History) -> None:
        super().__init__(genesis, lineage, history)
        self.search = Search(genesis)
        self._key = key
        self._checkpoint: Checkpoint | None = None
        for entry in history(0, 1 << 62):
            if entry.generation != self.generation + 1 or entry.record.link(self.search.head) != entry.head:
                raise UserError(
                    f"the stored chain is damaged at generation {self.generation + 1}; "
                    "move chain.db away, and rebuild it with `seedswarm restore`"
                )
            self.search.commit(entry.record)
            self.add(entry)

    def commit(self, record: Record) -> Entry:
        self.search.commit(record)
        place = self.search.generation, self.search.head
        entry = Entry(place[0], record, place[1], self._key.sign(self.lineage.head_statement(*place)))
        self.add(entry)
        return entry

    def checkpoint(self, after: int, keeps_history: bool) -> Checkpoint | None:
        """The totals, for a node so far behind that history would cost it much more."""
        strategy = self.search.strategy
        if keeps_history or not isinstance(strategy, Subspace) or self.generation - after <= RECENT_ENTRIES:
            return None
        if not self._checkpoint or self._checkpoint.generation != self.generation:
            fields = self.generation, self.search.head, pack_totals(strategy.totals)
            self._checkpoint = Checkpoint(*fields, self._key.sign(self.lineage.checkpoint_statement(*fields)))
        return self._checkpoint
