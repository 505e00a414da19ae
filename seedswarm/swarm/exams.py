"""When a round sets newcomers an exam, and how large."""

from __future__ import annotations

from collections.abc import Collection, Container

from seedswarm.swarm.audits import Tally

MAX_UNITS, SUSPECT_UNITS = 8, 4
# Anchors answer an exam twice, so it is at most this share of what one trusted node has to do.
SHARE = 0.25
MAX_IN_A_ROUND = 6


def set_first(tally: Tally, trusted: int, suspects: bool) -> None:
    """Evidence against a node is followed up, while the slopes still stand out from the noise."""
    size = min(max(_affordable(len(tally.probes), trusted), 1), MAX_UNITS)
    tally.set_exam(tally.probes, max(size, SUSPECT_UNITS * suspects))


def has_room(tally: Tally, trusted: int, unsettled: Container[int], unleased: Collection[int]) -> bool:
    """For another, lest the few who are trusted do a long round alone because one exam decided nothing."""
    return (
        0 < len(tally.exams) < MAX_IN_A_ROUND
        and _affordable(len(unleased) - len(tally.parents), trusted) >= MAX_UNITS
        and not any(unit in unsettled for unit in tally.exams[-1])
    )


def set_another(tally: Tally, unleased: Collection[int]) -> None:
    tally.set_exam([unit for unit in unleased if unit >= tally.round.parents], MAX_UNITS)


def _affordable(units: int, trusted: int) -> int:
    return int(SHARE * units / trusted)
