"""Fetches history from several untrusted sources at once, and checks it in order."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from seedswarm.core.chain.records import AMENDING
from seedswarm.core.errors import LostError, ProtocolError
from seedswarm.core.history.verifier import ChainVerifier
from seedswarm.core.limits import PAGE_SECONDS
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.storage.archive import Offer
from seedswarm.storage.store import Store
from seedswarm.util.tasks import stop

log = logging.getLogger("seedswarm")

# Pages that may wait, unchecked, for an earlier one.
WINDOW_PAGES = 16
MAX_FETCHES = 8


@dataclass(eq=False)
class Source:
    """Someone from whom history can be fetched, with its offer."""

    name: str
    offer: Offer
    fetch: Callable[[int], Awaitable[pb.Page]]
    """Fetches the page that follows a generation. Raises ProtocolError or LostError."""


class Download:
    """Extends `store` from `verifier`, as far as any source's signed history goes.

    A source that lies, stalls or breaks is dropped.
    """

    def __init__(
        self, store: Store, verifier: ChainVerifier, sources: list[Source], page_seconds: float = PAGE_SECONDS
    ) -> None:
        self._store, self._verifier, self._page_seconds = store, verifier, page_seconds
        self._ends = {source: self._end(source.offer) for source in sources}
        self._fetches: dict[asyncio.Task[pb.Page], tuple[Source, int]] = {}
        self._arrived: dict[int, tuple[Source, pb.Page]] = {}

    async def run(self) -> None:
        try:
            while self._verifier.generation < max(self._ends.values(), default=0):
                self._ask()
                if not self._fetches:
                    return
                done, _ = await asyncio.wait(self._fetches, return_when=asyncio.FIRST_COMPLETED)
                for fetch in done:
                    self._receive(fetch)
                self._keep()
        finally:
            await stop(*self._fetches)

    def _end(self, offer: Offer) -> int:
        """The last generation to take from a source.

        If it has missed a restore, only the whole pages before that are of use.
        """
        shared = self._verifier.lineage.shared(offer.lineage)
        return offer.generation if offer.generation <= shared else self._verifier.paging.start(int(shared))

    def _ask(self) -> None:
        paging, first = self._verifier.paging, self._verifier.generation
        starts = [first, *(paging.end(first) + n * paging.records(first) for n in range(WINDOW_PAGES - 1))]
        # The link may be a modem, which all of the fetches share.
        seconds = self._page_seconds * min(len(self._ends), MAX_FETCHES)
        for source, end in self._ends.items():
            asked = dict(self._fetches.values())
            if source in asked or len(asked) >= MAX_FETCHES:
                continue
            held = [
                after for after in starts if source.offer.first <= after < end and after not in self._arrived
            ]
            # With nothing new to fetch, race for the page that holds the others up.
            wanted = [after for after in held if after not in asked.values()] or [
                a for a in held if a == first
            ]
            if wanted:
                fetch = asyncio.create_task(asyncio.wait_for(source.fetch(wanted[0]), seconds))
                self._fetches[fetch] = source, wanted[0]

    def _receive(self, fetch: asyncio.Task[pb.Page]) -> None:
        source, after = self._fetches.pop(fetch)
        try:
            page = fetch.result()
        except (ProtocolError, LostError, TimeoutError) as error:
            self._drop(source, str(error) or "it is too slow")
        else:
            if source in self._ends and after >= self._verifier.generation:
                self._arrived.setdefault(after, (source, page))

    def _keep(self) -> None:
        while arrived := self._arrived.pop(self._verifier.generation, None):
            source, page = arrived
            try:
                self._check_length(source, page)
                entries = self._verifier.extend(page)
            except ProtocolError as error:
                self._drop(source, str(error))
                continue
            with self._store.transaction():
                self._store.append(entries)
        # After an amendment, pages end elsewhere than was foreseen.
        self._arrived = {
            after: item for after, item in self._arrived.items() if after > self._verifier.generation
        }

    def _check_length(self, source: Source, page: pb.Page) -> None:
        reached = self._verifier.generation + len(page.steps)
        end = self._verifier.paging.end(self._verifier.generation)
        if reached < min(end, self._ends[source]) and page.gaps[-1:] != [AMENDING]:
            raise ProtocolError("it cut a page short")
        if reached > end:
            raise ProtocolError("it sent more than a page")

    def _drop(self, source: Source, cause: str) -> None:
        if self._ends.pop(source, None) is not None:
            log.warning("no more history is taken from %s: %s", source.name, cause)
            self._arrived = {after: item for after, item in self._arrived.items() if item[0] is not source}
