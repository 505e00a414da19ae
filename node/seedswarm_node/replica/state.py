"""A node's copy of the run: the signed chain on disk, the parameters that it leads to, and their snapshot."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path

from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.amendments import Amendment, step_of
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.records import Checkpoint, Entry
from seedswarm.core.conversation import Task
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.history.replay import Replay
from seedswarm.core.rounds.round import Round
from seedswarm.storage.store import Store
from seedswarm_node.replica import snapshots
from seedswarm_node.workers.messages import Follow

log = logging.getLogger("seedswarm")

# Steps replayed between calls of `progress`, which may raise to stop.
_BATCH = 32

Progress = Callable[[int], None]


class Replica:
    """Keeps a node's parameters at the end of its stored chain.

    The snapshot only saves time: one that is missing, damaged or of another chain is passed over.
    """

    def __init__(
        self,
        genesis: Genesis,
        space: Space,
        store: Store,
        snapshot: Path | None,
        state: Floats | None,
        last: Amendment | None = None,
    ) -> None:
        self._genesis, self._store, self._snapshot = genesis, store, snapshot
        self._replay = Replay(genesis, space, partial(Parameters, state=state), last)
        self.head = genesis.head
        self.loss: float | None = None
        self.starts = 0
        """How often the parameters have gone back to the start. Followers must go back with them."""
        self._saved = 0

    @property
    def generation(self) -> int:
        return self._replay.generation

    @property
    def parameters(self) -> Parameters:
        return self._replay.parameters

    def locate(self, round: Round, unit: int) -> Floats | None:
        """The coordinates of a unit's candidates, if the strategy names them outright."""
        return self._replay.decoder.locate(round, unit)

    def load(self, progress: Progress, from_snapshot: bool = True) -> None:
        """Bring the parameters to the end of the stored chain."""
        self._start(self._store.checkpoint())
        if from_snapshot and self._snapshot and self._snapshot.exists():
            try:
                self._restore(self._snapshot)
            except Exception as error:
                # zipfile and NumPy raise a dozen kinds of error for a corrupt file.
                log.warning("%s is passed over, and the steps are replayed: %r", self._snapshot, error)
                self._start(self._store.checkpoint())
        self._apply_in_batches(self._store.entries(self.generation), progress)

    def follow(self, task: Task, progress: Progress) -> None:
        """Apply what an update brings, and keep it. After any exception, `load` must come before further use."""
        if task.update.rebuild:
            self.load(progress, from_snapshot=False)
        if task.checkpoint:
            self._jump(task.checkpoint)
        if task.entries:
            self._apply_in_batches(iter(task.entries), progress)
            with self._store.transaction():
                self._store.append(task.entries)

    def lead(self, generation: int | None, known: tuple[int, str]) -> tuple[int, Follow]:
        """A follower's next steps from `generation`, or from nothing, and the generation that they reach.

        They pause at the generation of the `known` digest, so that the follower is checked against it.
        """
        checkpoint = self._store.checkpoint() if generation is None else None
        first = checkpoint.generation if checkpoint else generation or 0
        last = min(first + _BATCH, known[0] if first < known[0] else self.generation)
        steps = [step_of(entry.record) for entry in self._store.entries(first, last)]
        reached = first + len(steps)
        return reached, Follow(generation is None, checkpoint, steps, known[1] if reached == known[0] else "")

    def _apply_in_batches(self, entries: Iterator[Entry], progress: Progress) -> None:
        while batch := list(islice(entries, _BATCH)):
            self._apply(batch)
            progress(self.generation)

    def _jump(self, checkpoint: Checkpoint) -> None:
        try:
            self._start(checkpoint)
        except ValueError as error:
            raise ProtocolError(str(error)) from None
        with self._store.transaction():
            self._store.start_from(checkpoint)

    def save(self) -> None:
        unsaved = self._saved != self.generation
        if self._snapshot and unsaved and self._store.tip(self._genesis)[1] == self.head:
            snapshots.save(self._snapshot, self.generation, self.head, self._replay.arrays())
            self._saved = self.generation

    def _start(self, checkpoint: Checkpoint | None) -> None:
        self.head, self.loss, self._saved = b"", None, 0
        self.starts += 1
        self._replay.restart(checkpoint)
        self.head = (checkpoint or self._genesis).head

    def _apply(self, entries: list[Entry]) -> None:
        head = self.head
        for entry in entries:
            if (head := entry.record.link(head)) != entry.head:
                raise UserError(
                    f"this node's chain is damaged at generation {entry.generation}; start it again to mend that"
                )
        # The head is empty meanwhile, so that parameters half way through a step are never saved.
        self.head = b""
        try:
            self._replay.apply(step_of(entry.record) for entry in entries)
        except ValueError as error:
            raise ProtocolError(str(error)) from None
        self.head, self.loss = head, entries[-1].record.loss

    def _restore(self, path: Path) -> None:
        generation, head = snapshots.place(path)
        last = next(self._store.entries(generation - 1, generation), None)
        if last is None or last.head != head:
            return
        self._replay.skip(step_of(entry.record) for entry in self._store.entries(self.generation, generation))
        snapshots.load_into(self._replay.arrays(), path)
        self.head, self.loss, self._saved = last.head, last.record.loss, generation
