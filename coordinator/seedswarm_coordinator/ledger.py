"""The coordinator's chain: it signs each record, and hands out pages and checkpoints."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable

from seedswarm import keys
from seedswarm.chain import Entry, Genesis, Record
from seedswarm.errors import UserError
from seedswarm.limits import MAX_PAGE_RECORDS, PAGE_BYTES
from seedswarm.search import Search
from seedswarm.strategies.subspace import Subspace
from seedswarm.strategies.totals import pack_totals
from seedswarm.wire import codec
from seedswarm.wire import seedswarm_pb2 as pb

History = Callable[[int, int], Iterable[Entry]]
"""The stored entries after one generation, up to and with another."""

# Live nodes are served from memory, as are records that the shell has yet to store.
RECENT_ENTRIES = 64
CACHED_PAGES = 16
# A record's notes, as they travel.
NOTE_BYTES = 16


class Ledger:
    def __init__(self, genesis: Genesis, key: keys.Key, epoch: int, history: History) -> None:
        self.search = Search(genesis)
        self.genesis, self.epoch = genesis, epoch
        self._key, self._history = key, history
        self._recent: deque[Entry] = deque(maxlen=RECENT_ENTRIES)
        self._pages: dict[tuple[int, int], pb.Page] = {}
        self._checkpoint = pb.Checkpoint()
        record_bytes = self.search.strategy.max_step_bytes + NOTE_BYTES
        self._page_records = min(max(PAGE_BYTES // record_bytes, 1), MAX_PAGE_RECORDS)
        for entry in history(0, 1 << 62):
            if entry.generation != self.generation + 1 or entry.record.link(self.search.head) != entry.head:
                raise UserError(f"the stored chain is damaged at generation {self.generation + 1}")
            self.search.commit(entry.record)
            self._recent.append(entry)

    @property
    def generation(self) -> int:
        return self.search.generation

    @property
    def loss(self) -> float | None:
        return self._recent[-1].record.loss if self._recent else None

    def commit(self, record: Record) -> Entry:
        self.search.commit(record)
        signature = self._key.sign(keys.head_statement(self.epoch, self.generation, self.search.head))
        self._recent.append(Entry(self.generation, record, self.search.head, signature))
        return self._recent[-1]

    def holds(self, generation: int, head: bytes) -> bool:
        if not 0 < generation <= self.generation:
            return generation == 0 and head == self.genesis.head
        return self._entries(generation - 1, generation)[0].head == head

    def reaches_head(self, after: int) -> bool:
        return self._page_end(after) == self.generation

    def page(self, after: int) -> pb.Page:
        span = after, self._page_end(after)
        if span not in self._pages:
            if len(self._pages) >= CACHED_PAGES:
                del self._pages[next(iter(self._pages))]
            self._pages[span] = codec.encode_page(self._entries(*span))
        return self._pages[span]

    def checkpoint(self, after: int) -> pb.Checkpoint | None:
        """The totals, for a node so far behind that history would cost it much more."""
        strategy, head = self.search.strategy, self.search.head
        if not isinstance(strategy, Subspace) or self.generation - after <= RECENT_ENTRIES:
            return None
        if self._checkpoint.generation != self.generation:
            totals = pack_totals(strategy.totals)
            signature = self._key.sign(keys.checkpoint_statement(self.epoch, self.generation, head, totals))
            self._checkpoint = pb.Checkpoint(
                generation=self.generation, head=head, totals=totals, signature=signature
            )
        return self._checkpoint

    def _page_end(self, after: int) -> int:
        """Pages are fixed, so that every copy of the chain holds signatures at the same places."""
        return min(self.generation, (after // self._page_records + 1) * self._page_records)

    def _entries(self, after: int, until: int) -> list[Entry]:
        stored = self._recent[0].generation - 1
        older = list(self._history(after, min(until, stored))) if after < stored else []
        return older + [entry for entry in self._recent if after < entry.generation <= until]
