"""Checks a stored chain, a run's or a node's, and exports or replays it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from seedswarm.chain.genesis import Genesis
from seedswarm.chain.store import Store
from seedswarm.errors import ProtocolError, UserError
from seedswarm.history.archive import stored_lineage
from seedswarm.history.damage import ChainError, retrace
from seedswarm.history.verifier import ChainVerifier
from seedswarm.runs.seeds_file import SeedsFile
from seedswarm.search import strategies

if TYPE_CHECKING:
    from seedswarm.parameters.space import Space


class StoredChain:
    """The chain in a store, from generation `first` to `generation`."""

    def __init__(self, store: Store) -> None:
        genesis = store.genesis()
        if genesis is None:
            raise UserError("this run has not begun: no anchor has joined it yet")
        self.genesis: Genesis = genesis
        self._store, self._checkpoint = store, store.checkpoint()
        self.first = self._checkpoint.generation if self._checkpoint else 0
        self.generation = store.tip(genesis)[0]

    def best(self) -> int:
        """The generation with the lowest loss. In a run's folder, that is the lowest that an anchor measured."""
        if best := self._store.note("best"):
            return min(int(best[0]), self.generation)
        # A record's loss precedes its step.
        losses = {entry.generation - 1: entry.record.loss for entry in self._store.entries()}
        outcome = self._store.note("outcome", {})
        if outcome.get("loss") is not None:
            losses[outcome["generation"]] = outcome["loss"]
        return min(reversed(losses), key=losses.__getitem__, default=self.generation)

    def check(self, until: int, every_signature: bool = True) -> bytes:
        """Check the records up to a generation as a node would, and return the head there."""
        if not self.first <= until <= self.generation:
            raise UserError(
                f"this folder holds generations {self.first:,} to {self.generation:,}, not {until:,}"
            )
        run, lineage = bytes.fromhex(self._store.note("run")), stored_lineage(self._store)
        verifier = ChainVerifier(run, self.genesis, lineage, 0, self.genesis.head)
        decoder = strategies.create_decoder(self.genesis)
        if start := self._checkpoint:
            try:
                verifier.jump(start)
            except ProtocolError:
                raise ChainError(
                    0, f"the checkpoint at {start.generation} is not signed by the run's key"
                ) from None
            decoder.restore(start.generation, start.totals)
        entries, whole = self._store.entries(self.first, until), until == self.generation
        for _ in retrace(
            verifier, entries, lambda record: decoder.advance(record.step), whole, every_signature
        ):
            pass
        if verifier.generation != until:
            raise ChainError(verifier.generation, "it is missing")
        return verifier.head

    def model(self, generation: int) -> SeedsFile:
        head, start = self.check(generation), self._checkpoint
        steps = (entry.record.step for entry in self._store.entries(self.first, generation))
        model = SeedsFile.of_steps(
            self.genesis, steps, head, (start.generation, start.totals) if start else None
        )
        digest = self._store.digests().get(generation, "")
        return replace(model, digest=digest if len(digest) == 64 else None)

    def replay(self, space: Space) -> tuple[str, int]:
        """Replay the chain. Returns the final parameters' digest, and how many stored digests it matched."""
        from seedswarm.runs.replay import Replay  # numba: the other methods do without it.

        replay, known = Replay(self.genesis, space), self._store.digests()
        if self._checkpoint:
            replay.jump(self.first, self._checkpoint.totals)
        stops = sorted(generation for generation in known if self.first <= generation <= self.generation)
        for stop in (*stops, self.generation):
            for start in range(replay.generation, stop, 256):
                replay.apply(
                    entry.record.step for entry in self._store.entries(start, min(start + 256, stop))
                )
            if not (digest := replay.parameters.digest()).startswith(known.get(stop, "")):
                raise UserError(f"the replay differs from the swarm's parameters at generation {stop}")
        return digest, len(stops)
