"""Reads a stored copy of the chain, a run's or a node's: checking it, and making a model of it."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from seedswarm import keys
from seedswarm.errors import UserError
from seedswarm.genesis import Genesis
from seedswarm.history.archive import stored_lineage
from seedswarm.model import Model
from seedswarm.store import Store

if TYPE_CHECKING:
    from seedswarm.space import Space


class Copy:
    def __init__(self, store: Store) -> None:
        genesis = store.genesis()
        if genesis is None:
            raise UserError("this run has not begun: no anchor has joined it yet")
        self.genesis: Genesis = genesis
        self._store, self._checkpoint = store, store.checkpoint()
        self.first = self._checkpoint.generation if self._checkpoint else 0
        self.generation = store.tip(genesis)[0]

    def best(self) -> int:
        """The generation whose parameters had the lowest measured loss. A record's loss precedes its step."""
        losses = {entry.generation - 1: entry.record.loss for entry in self._store.entries()}
        outcome = self._store.note("outcome", {})
        if outcome.get("loss") is not None:
            losses[outcome["generation"]] = outcome["loss"]
        return min(reversed(losses), key=losses.__getitem__, default=self.generation)

    def check(self, until: int) -> bytes:
        """Check every hash and signature up to a generation, and return the head there."""
        if not self.first <= until <= self.generation:
            raise UserError(
                f"this folder holds generations {self.first:,} to {self.generation:,}, not {until:,}"
            )
        run, lineage = bytes.fromhex(self._store.note("run")), stored_lineage(self._store)
        generation, head = 0, self.genesis.head
        if start := self._checkpoint:
            generation, head = start.generation, start.head
            if not keys.verifies(
                run, start.signature, lineage.checkpoint_statement(generation, head, start.totals)
            ):
                raise UserError(f"the checkpoint at generation {generation} is not signed by the run's key")
        for entry in self._store.entries(generation, until):
            generation, head = generation + 1, entry.record.link(head)
            if (entry.generation, entry.head) != (generation, head):
                raise UserError(f"the chain is damaged at generation {generation}: its hash does not match")
            # A node holds a signature only at the end of each page.
            signed = entry.signature or generation == self.generation
            if signed and not keys.verifies(run, entry.signature, lineage.head_statement(generation, head)):
                raise UserError(f"the chain is not signed by the run's key at generation {generation}")
        if generation != until:
            raise UserError(f"the chain is damaged: generation {generation + 1} is missing")
        return head

    def model(self, generation: int) -> Model:
        head, start = self.check(generation), self._checkpoint
        steps = (entry.record.step for entry in self._store.entries(self.first, generation))
        model = Model.of_steps(self.genesis, steps, head, (start.generation, start.totals) if start else None)
        digest = self._store.digests().get(generation, "")
        return replace(model, digest=digest if len(digest) == 64 else None)

    def replay(self, space: Space) -> tuple[str, int]:
        """The parameters' digest at the end, and how many of the swarm's own digests the replay matched."""
        from seedswarm.replay import Replay  # numba: the other methods do without it.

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
