"""Divides a chain into the fixed pages that a hub hands out, keeping the latest in memory."""

from __future__ import annotations

import math
from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterable
from typing import Any

from seedswarm.core.chain import amendments
from seedswarm.core.chain.amendments import Amendment
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Checkpoint, Entry, Record
from seedswarm.core.decoders import create_decoder
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.scaling import RenewedScaling
from seedswarm.core.decoders.stages import decoder_of
from seedswarm.core.errors import ProtocolError
from seedswarm.core.limits import MAX_GENERATIONS, MAX_PAGE_RECORDS, PAGE_BYTES
from seedswarm.core.rounds.kinds import FLOAT32_MAX
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb

History = Callable[[int, int], Iterable[Entry]]
"""Reads the stored entries after one generation, up to and including another."""

# Live nodes are served from memory, as are records that the shell has yet to store.
RECENT_ENTRIES = 64
CACHED_PAGES = 16
# The size of a record's measurements, as they travel.
LOSS_BYTES = 16


class Paging:
    """Divides a run's chain into pages. They are fixed, so that every copy holds signatures at the same places.

    An amendment ends its page, and the next stage's pages count from there.
    """

    def __init__(self, genesis: Genesis, stages: Iterable[Amendment] = ()) -> None:
        self._firsts: list[int] = []
        self._step_bytes: list[int] = []
        self._longest: list[int] = []
        self._add_stage(0, create_decoder(genesis))
        for amendment in stages:
            self._begin(amendment)

    def add(self, record: Record) -> None:
        """Take note of the chain's next record, which has been checked."""
        if record.amends:
            self._begin(amendments.parse(record.step))

    def records(self, after: int) -> int:
        """How many records a whole page holds, in the stage that follows `after`."""
        step_bytes = self._step_bytes[self._stage(after)]
        return min(max(PAGE_BYTES // (step_bytes + LOSS_BYTES), 1), MAX_PAGE_RECORDS)

    def start(self, after: int) -> int:
        """The latest generation, up to `after`, at which a page ends."""
        return after - (after - self._firsts[self._stage(after)]) % self.records(after)

    def end(self, after: int) -> int:
        """The last generation of the page that follows `after`, as far as the amendments are known."""
        return min([self.start(after) + self.records(after), *self._firsts[self._stage(after) + 1 :]])

    def _stage(self, after: int) -> int:
        return bisect(self._firsts, after) - 1

    def _begin(self, amendment: Amendment) -> None:
        if amendment.generation > self._firsts[-1]:
            self._add_stage(amendment.generation, decoder_of(amendment))

    def _add_stage(self, first: int, decoder: Decoder[Any]) -> None:
        scaling_bytes = RenewedScaling(decoder.description).most_bytes
        self._step_bytes.append(scaling_bytes + decoder.max_step_bytes)
        self._longest.append(scaling_bytes + decoder.longest_step)
        self._firsts.append(first)

    def check(self, record: Record, generation: int) -> None:
        """Raise ProtocolError for a record that no page may hold.

        Nodes run this on what they are sent, the coordinator on what it is about to sign, and both on what
        they have stored. Whether the step can be decoded is for the strategy to say.
        """
        if record.amends:
            _check_amendment(record, generation)
            return
        if len(record.step) > self._longest[self._stage(generation - 1)] or generation > MAX_GENERATIONS:
            raise ProtocolError("a step, or the chain, is too long")
        gap_fits = 0 <= record.gap <= FLOAT32_MAX or record.gap == math.inf
        if not (record.loss > -math.inf and gap_fits and 0 <= record.evaluations < 1 << 63):
            raise ProtocolError(
                f"a record's notes are out of range (loss {record.loss}, gap {record.gap}, "
                f"{record.evaluations} evaluations)"
            )


def _check_amendment(record: Record, generation: int) -> None:
    try:
        decoder_of(amendment := amendments.parse(record.step))
    except ValueError as error:
        raise ProtocolError(str(error)) from None
    if (amendment.generation, amendment.record) != (generation, record):
        raise ProtocolError("an amendment is out of its place")


class Pages:
    """Serves a hub's chain in pages, from memory or from the stored history.

    `start` is the checkpoint that the stored history follows on from, if it does not reach back to the genesis.
    `stages` are the amendments in that history.
    """

    def __init__(
        self,
        genesis: Genesis,
        lineage: Lineage,
        history: History,
        start: Checkpoint | None = None,
        stages: Iterable[Amendment] = (),
    ) -> None:
        self.genesis, self.lineage = genesis, lineage
        self.generation = self._first = start.generation if start else 0
        self._history, self._start, self._paging = history, start, Paging(genesis, stages)
        self._recent: deque[Entry] = deque(maxlen=RECENT_ENTRIES)
        self._pages: dict[tuple[int, int], pb.Page] = {}

    @property
    def loss(self) -> float | None:
        return self._recent[-1].record.loss if self._recent else None

    def add(self, entry: Entry) -> None:
        self.generation = entry.generation
        self._recent.append(entry)
        self._paging.add(entry.record)

    def entry(self, generation: int) -> Entry | None:
        held = self._first < generation <= self.generation
        return self._entries(generation - 1, generation)[0] if held else None

    def holds(self, generation: int, head: bytes) -> bool:
        if self._start and generation <= self._first:
            return generation < self._first or head == self._start.head
        entry = self.entry(generation)
        return head == entry.head if entry else generation == 0 and head == self.genesis.head

    def reaches_head(self, after: int) -> bool:
        return after >= self._first and self._paging.end(after) >= self.generation

    def page(self, after: int) -> pb.Page:
        span = after, min(self.generation, self._paging.end(after))
        if span not in self._pages:
            if len(self._pages) >= CACHED_PAGES:
                del self._pages[next(iter(self._pages))]
            self._pages[span] = codec.encode_page(self._entries(*span))
        return self._pages[span]

    def checkpoint(self, after: int, keeps_history: bool) -> Checkpoint | None:
        """The checkpoint that a node at `after` takes in place of history, if any."""
        return self._start if after < self._first else None

    def _entries(self, after: int, until: int) -> list[Entry]:
        stored = self._recent[0].generation - 1
        older = list(self._history(after, min(until, stored))) if after < stored else []
        return older + [entry for entry in self._recent if after < entry.generation <= until]
