"""Rebuilds a run's chain from its members' signed copies, and begins a new epoch."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Iterable
from contextlib import AbstractAsyncContextManager, ExitStack
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path

from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.errors import ProtocolError, UserError, printable
from seedswarm.core.history.verifier import ChainVerifier
from seedswarm.core.limits import MAX_NAME_BYTES
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.network import streams, tls
from seedswarm.network.download import Download, Source
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.archive import Archive, Offer, stored_lineage
from seedswarm.storage.keys import signed_by
from seedswarm.storage.store import Store
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.idle_listener import holding
from seedswarm_coordinator.ledger import Ledger
from seedswarm_coordinator.stages.changes import contradictions, unseen_by_nodes
from seedswarm_coordinator.stages.committing import tune
from seedswarm_coordinator.stale.finding import STALE_NOTE

log = logging.getLogger("seedswarm")


class _PageFetcher:
    """Fetches pages from one member. Requests and pages stay paired, even after a caller gives up."""

    def __init__(self, stream: streams.Stream) -> None:
        self._stream, self._turn = stream, asyncio.Lock()

    async def fetch(self, after: int) -> pb.Page:
        exchange = asyncio.create_task(self._exchange(after))
        exchange.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(exchange)

    async def _exchange(self, after: int) -> pb.Page:
        async with self._turn:
            await self._stream.send(pb.FromCoordinator(fetch=pb.Fetch(after=after)))
            return (await self._stream.expect("page")).page


class Poll:
    """Collects offers of history from members and from folders.

    Nodes only dial out, so it waits for them at the coordinator's address.
    """

    def __init__(self, folder: RunFolder) -> None:
        self.sources: dict[bytes | Path, Source] = {}
        self._run, self._identity = folder.key.public, tls.Identity.create(folder.key)

    def add_folder(self, path: Path, stack: ExitStack) -> None:
        store = stack.enter_context(Store.existing(path))
        if store.note("run") != self._run.hex() or not (genesis := store.genesis()):
            raise UserError(f"{path} holds no copy of the run that this key belongs to")
        archive = Archive(store, genesis)

        async def fetch(after: int) -> pb.Page:
            return archive.page(after)

        try:
            self._add(path, Source(str(path), Offer.read(archive.offer(), self._run), fetch))
        except ProtocolError as error:
            log.warning("no history is taken from %s: %s", path, error)

    def listening(self, address: str) -> AbstractAsyncContextManager[int]:
        return holding(address, self._identity, self._ask, "the run is being restored")

    async def _ask(self, stream: streams.Stream) -> bool:
        hello = await stream.greet_member(self._run, self._identity.certificate)
        await stream.send(pb.FromCoordinator(welcome=pb.Welcome(restoring=True)))
        offer = Offer.read((await stream.expect("offer")).offer, self._run)
        self._add(hello.key, Source(printable(hello.name, MAX_NAME_BYTES), offer, _PageFetcher(stream).fetch))
        return True

    def _add(self, place: bytes | Path, source: Source) -> None:
        self.sources[place] = source
        log.info(f"{source.name} holds generations {source.offer.first:,} to {source.offer.generation:,}")


@dataclass(frozen=True)
class Found:
    """A verified copy of the chain, from its start up to `generation`."""

    genesis: Genesis
    lineage: Lineage
    generation: int
    store: Store


def _rank(copy: Found | Offer) -> tuple[int, int]:
    """The epoch of a copy's last step, then its length. Not its latest epoch: anyone can show a later lineage."""
    return copy.lineage.epoch_at(copy.generation), copy.generation


def own_copy(folder: RunFolder) -> Found | None:
    if not (genesis := folder.store.genesis()):
        return None
    # The ledger refuses a damaged copy, which would otherwise be restored as it is.
    ledger = Ledger(genesis, folder.key, stored_lineage(folder.store), folder.store.entries)
    return Found(genesis, ledger.lineage, ledger.generation, folder.store)


async def longest(folder: RunFolder, sources: list[Source], stack: ExitStack) -> Found:
    """Fetch the latest history that can be had whole, the folder's own included.

    An offer counts only once it has been delivered.
    """
    own, best = folder.store, own_copy(folder)
    genesis = best.genesis if best else None
    tried: set[tuple[bytes, Lineage]] = set()
    for source in sorted(sources, key=lambda source: _rank(source.offer), reverse=True):
        offer = source.offer
        alike = [other for other in sources if other.offer.genesis == offer.genesis]
        attempts: list[tuple[list[Source], Store | None]] = []
        if (offer.genesis.head, offer.lineage) not in tried:
            tried.add((offer.genesis.head, offer.lineage))
            # A backup saves fetching what it holds, unless it has diverged since.
            attempts = [(alike, own), (alike, None)] if genesis == offer.genesis else [(alike, None)]
        if len(alike) > 1:
            # Among several sources, one with a second history can lead the download astray.
            attempts.append(([source], None))
        for number, (chosen, base) in enumerate(attempts):
            if best and _rank(best) >= _rank(offer):
                break
            if number:
                log.info("the copies may hold different histories; fetching again from the start")
            found = await _fetch(folder.key.public, offer, chosen, base, stack.enter_context(Store("")))
            if found.generation and (not best or _rank(found) > _rank(best)):
                best = found
    if best is None:
        raise UserError(
            "no member that answered holds the chain from its start; nothing was restored"
            if sources
            else "no member answered; check --listen, give --wait more time, or name a node's folder with --from"
        )
    return best


async def _fetch(
    run: bytes, offer: Offer, sources: list[Source], base: Store | None, scratch: Store
) -> Found:
    if base:
        shared = int(min(offer.lineage.shared(stored_lineage(base)), offer.generation))
        with scratch.transaction():
            scratch.append(base.entries(0, shared))
    verifier = ChainVerifier(
        signed_by(run), offer.genesis, offer.lineage, *scratch.tip(offer.genesis), scratch.amendments()
    )
    await Download(scratch, verifier, sources).run()
    return Found(offer.genesis, offer.lineage, verifier.generation, scratch)


def settle(folder: RunFolder, run: RunFile, found: Found, others: Iterable[Lineage]) -> None:
    """Make `found` the run's chain, in a new epoch. All or nothing."""
    stage = found.store.stage() or found.genesis
    settings = run.genesis(stage.contents.description)
    if changes := contradictions(run, stage):
        raise UserError(
            f"the run file has changed since the members' chain ended: {'; '.join(changes)}. Undo that, restore, "
            "and then amend the run; nothing was restored"
        )
    # The time keeps this epoch apart from one that only absent nodes know of.
    store, finding = folder.store, folder.finding()
    seen = max(lineage.epoch for lineage in (found.lineage, stored_lineage(store), *others))
    seen = max(seen, finding.epoch) if finding else seen
    lineage = found.lineage.restored(folder.key, max(seen + 1, int(time.time())), found.generation)
    parting = _parting(store, found.store)
    if parting:
        aside = store.keep_aside(folder.path, lineage.epoch)
        log.warning(f"this folder's steps from generation {parting:,} on are given up, and kept in {aside}")
    with store.transaction():
        if parting:
            store.evaluations.forget_rounds(parting - 1)
        store.cut(found.generation if found.store is store else 0)
        if found.store is not store:
            ledger = Ledger(found.genesis, folder.key, lineage, store.entries)
            store.append(ledger.commit(entry.record) for entry in found.store.entries())
        store.set_notes(genesis=found.genesis.data.decode(), lineage=lineage.data.hex(), lost=False)
        store.set_notes(**{STALE_NOTE: {}})
        store.set_notes(outcome={}, best=[], measured={}, final_loss={}, values={}, converged="")
        store.set_notes(report_error={}, residuals={})
        store.distrust_all(run.trust.check)
        folder.store_run(run)
        # No member knows of settings that only the search reads, so the run file's hold.
        tune(folder.store, settings if unseen_by_nodes(stage, settings) else stage)
        store.evaluations.forget_points()
        shared = parting - 1 if parting else found.generation
        store.set_notes(tunings=[mark for mark in store.note("tunings", []) if mark[0] <= shared])
    folder.remember_served()


def _parting(own: Store, chosen: Store) -> int | None:
    """The first generation of the folder's own chain that the chosen one lacks, if there is any."""
    pairs = zip_longest(own.entries(), chosen.entries())
    return next(
        (mine.generation for mine, other in pairs if mine and not (other and other.head == mine.head)), None
    )
