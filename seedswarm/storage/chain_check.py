"""Checks a stored chain as a node would check one that it is sent."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from seedswarm.core.chain.records import Entry, Record
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.history.verifier import ChainVerifier

_COLUMNS = bytes, float, float, int, bytes


class ChainError(UserError):
    """A stored chain is damaged, and can be used only up to the generation `sound`."""

    def __init__(self, sound: int, cause: str) -> None:
        super().__init__(f"the chain is damaged at generation {sound + 1}: {cause}")
        self.sound = sound


def check_entries(
    verifier: ChainVerifier,
    entries: Iterable[Entry],
    decode: Callable[[Record], object],
    whole: bool = True,
    every_signature: bool = False,
) -> Iterator[Entry]:
    """Move `verifier` along stored entries, yielding each, and raise ChainError at the first that nodes would refuse.

    `decode` raises ValueError for a malformed step. Signatures are slow to check, so by default only those that
    travel are: at the end of each page, and at the end of the entries if they are the `whole` of the copy.
    """
    entry = None
    for entry in entries:
        record, generation = entry.record, verifier.generation + 1
        try:
            if entry.generation != generation:
                raise ProtocolError("it is missing")
            values = record.step, record.loss, record.gap, record.evaluations, entry.signature
            if not all(map(isinstance, values, _COLUMNS)):
                raise ProtocolError("a column has the wrong type")
            verifier.paging.check(record, generation)
            if record.link(verifier.head) != entry.head:
                raise ProtocolError("its hash does not match")
            decode(record)
        except (ProtocolError, ValueError) as error:
            raise ChainError(verifier.generation, str(error)) from None
        if (
            record.amends
            or generation == verifier.paging.end(verifier.generation)
            or (every_signature and entry.signature)
        ):
            _check_signature(verifier, entry)
        verifier.move_to(entry)
        yield entry
    if entry and whole:
        _check_signature(verifier, entry)


def _check_signature(verifier: ChainVerifier, entry: Entry) -> None:
    if not verifier.signed(entry):
        raise ChainError(entry.generation - 1, "it is not signed by the run's key")
