"""Checks a stored chain, a run's or a node's, and exports or replays it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.chain.amendments import Amendment, Step, comparable_from, stage_of, step_of
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.decoders.stages import StageDecoder
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.history.replay import Replay
from seedswarm.core.history.verifier import ChainVerifier
from seedswarm.core.wire.profile import Profile
from seedswarm.storage.archive import stored_lineage
from seedswarm.storage.chain_check import ChainError, check_entries
from seedswarm.storage.keys import signed_by
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm.storage.store import Store


def stored_profile(store: Store) -> Profile:
    """What a folder knows of the objective. The chain needs none of it, so a damaged note is passed over."""
    profile = Profile()
    with suppress(ValueError, AttributeError):
        profile = Profile.unpack(store.note("profile", "").encode())
    for amendment in store.amendments():
        profile |= Profile(outlines=amendment.contents.earlier)
    return profile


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

    @cached_property
    def amendments(self) -> list[Amendment]:
        return self._store.amendments()

    def amendment_at(self, generation: int) -> Amendment | None:
        return next((each for each in reversed(self.amendments) if each.generation <= generation), None)

    def stage_at(self, generation: int) -> Genesis:
        return stage_of(self.genesis, self.amendment_at(generation))

    def steps(self, after: int, until: int) -> Iterator[Step]:
        return (step_of(entry.record) for entry in self._store.entries(after, until))

    def best(self) -> int:
        """The generation with the lowest loss. In a run's folder, that is the lowest that an anchor measured.

        Losses from before the objective last changed do not count.
        """
        if best := self._store.note("best"):
            return min(int(best[0]), self.generation)
        # A record's loss precedes its step.
        entries = self._store.entries(comparable_from(self.genesis, self.amendments))
        losses = {entry.generation - 1: entry.record.loss for entry in entries}
        if (final := self._store.final_loss(self.generation)) is not None:
            losses[self.generation] = final
        return min(reversed(losses), key=losses.__getitem__, default=self.generation)

    def check(self, until: int, every_signature: bool = True) -> bytes:
        """Check the records up to a generation as a node would, and return the head there."""
        if not self.first <= until <= self.generation:
            raise UserError(
                f"this folder holds generations {self.first:,} to {self.generation:,}, not {until:,}"
            )
        run, lineage = bytes.fromhex(self._store.note("run")), stored_lineage(self._store)
        verifier = ChainVerifier(signed_by(run), self.genesis, lineage, 0, self.genesis.head)
        stages = StageDecoder(self.genesis)
        if start := self._checkpoint:
            try:
                verifier.jump(start)
            except ProtocolError:
                raise ChainError(
                    0, f"the checkpoint at {start.generation} is not signed by the run's key"
                ) from None
            stages.restore(start.generation, start.totals)
        entries, whole = self._store.entries(self.first, until), until == self.generation
        for _ in check_entries(
            verifier, entries, lambda record: stages.advance(step_of(record)), whole, every_signature
        ):
            pass
        if verifier.generation != until:
            raise ChainError(verifier.generation, "it is missing")
        return verifier.head

    def model(self, generation: int) -> SeedsFile:
        head, start = self.check(generation), self._checkpoint
        steps = self.steps(self.first, generation)
        model = SeedsFile.of_steps(
            self.genesis, steps, head, (start.generation, start.totals) if start else None
        )
        digest = self._store.digests().get(generation, "")
        own, latest = (
            self.stage_at(at).contents.description.digests.values() for at in (generation, self.generation)
        )
        outlines = stored_profile(self._store).outlines.only(*set(own).difference(latest))
        return replace(model, digest=digest if len(digest) == 64 else None, outlines=outlines)

    def replay(self, space: Space) -> tuple[str, int]:
        """Replay the chain. Returns the final parameters' digest, and how many stored digests it matched."""
        replay = Replay(self.genesis, space, last=self.amendment_at(self.generation))
        known = self._store.digests()
        if self._checkpoint:
            replay.jump(self.first, self._checkpoint.totals)
        stops = sorted(generation for generation in known if self.first <= generation <= self.generation)
        for stop in (*stops, self.generation):
            for start in range(replay.generation, stop, 256):
                replay.apply(self.steps(start, min(start + 256, stop)))
            if not (digest := replay.parameters.digest()).startswith(known.get(stop, "")):
                raise UserError(f"the replay differs from the swarm's parameters at generation {stop}")
        return digest, len(stops)
