"""Checks a stored chain as a node would check one that it is sent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from seedswarm.chain.records import Entry, Record
from seedswarm.errors import PeerError, UserError
from seedswarm.history.verifier import Tip

_COLUMNS = bytes, float, float, int, bytes


class ChainError(UserError):
    """A stored chain can be used only up to the generation `sound`."""

    def __init__(self, sound: int, cause: str) -> None:
        super().__init__(f"the chain is damaged at generation {sound + 1}: {cause}")
        self.sound = sound


def retrace(
    tip: Tip,
    entries: Iterable[Entry],
    decode: Callable[[Record], object],
    whole: bool = True,
    every_signature: bool = False,
) -> Iterator[Entry]:
    """Move `tip` along stored entries, yielding each, and raise ChainError at the first that nodes would refuse.

    `decode` raises ValueError for a malformed step. Signatures are slow to check, so by default only those that
    travel are: at the end of each page, and at the end of the entries if they are the `whole` of the copy.
    """
    entry = None
    for entry in entries:
        record, generation = entry.record, tip.generation + 1
        try:
            if entry.generation != generation:
                raise PeerError("it is missing")
            values = record.step, record.loss, record.gap, record.evaluations, entry.signature
            if not all(map(isinstance, values, _COLUMNS)):
                raise PeerError("a column has the wrong type")
            tip.paging.check(record, generation)
            if record.link(tip.head) != entry.head:
                raise PeerError("its hash does not match")
            decode(record)
        except (PeerError, ValueError) as error:
            raise ChainError(tip.generation, str(error)) from None
        if generation == tip.paging.end(tip.generation) or (every_signature and entry.signature):
            _check_signature(tip, entry)
        tip.generation, tip.head = generation, entry.head
        yield entry
    if entry and whole:
        _check_signature(tip, entry)


def _check_signature(tip: Tip, entry: Entry) -> None:
    if not tip.signed(entry):
        raise ChainError(entry.generation - 1, "it is not signed by the run's key")
