"""Decides whether the end of another copy of the chain proves a folder stale. It does no I/O."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Entry
from seedswarm.storage.archive import Tip
from seedswarm.storage.keys import verifies

# The note in which a folder keeps its finding.
STALE_NOTE = "stale"


@dataclass(frozen=True)
class Finding:
    """That the run's key has signed something which a folder lacks. The folder keeps it until a restore."""

    epoch: int
    generation: int
    """How far the other copy goes."""
    conflict: bool
    """Whether the other copy contradicts the folder's chain. If not, it goes further, and may do so as well."""
    text: str
    """The cause and the way back, for the owner."""


@dataclass(frozen=True)
class OwnChain:
    """The chain of the folder that is in question."""

    run: bytes
    lineage: Lineage
    generation: int
    entry: Callable[[int], Entry | None]

    def compare(self, tip: Tip, witness: str) -> Finding | None:
        """What `tip` proves against this chain, if anything. `witness` says who has it, such as "ann holds".

        Whatever was signed before the latest restore proves nothing, since that restore has settled it.
        """
        epoch, generation = tip.lineage.epoch, tip.generation
        if (epoch, generation) > (self.lineage.epoch, self.generation):
            later = ", after a later restore" if epoch > self.lineage.epoch else ""
            text = (
                f"this folder is a stale copy of the run: it ends at generation {self.generation:,}, and {witness} "
                f"generation {generation:,}{later}. Any step that it has signed since it was copied is a second "
                "history. Serve the later folder instead, or bring this one up to date with `seedswarm restore`"
            )
            return Finding(epoch, generation, False, text)
        if epoch == self.lineage.epoch and self._contradicts(tip):
            text = (
                f"the run has a second history, since a stale copy of its folder was served: {witness} a signed "
                f"generation {generation:,} that is not this folder's. `seedswarm restore` goes on from the longer "
                "history, or with --keep-own from this folder's, and all members then follow"
            )
            return Finding(epoch, generation, True, text)
        return None

    def _contradicts(self, tip: Tip) -> bool:
        if tip.lineage.restores != self.lineage.restores:
            return True
        own = self.entry(tip.generation)
        if not own or own.head == tip.head or self.lineage.epoch_at(tip.generation) < self.lineage.epoch:
            return False
        # A damaged record of the folder's own is for the ledger to name.
        return verifies(self.run, own.signature, self.lineage.head_statement(own.generation, own.head))
