"""Between the library's objects and the schema's messages. Decoding raises PeerError for nonsense."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from seedswarm import limits
from seedswarm.arrays import Floats
from seedswarm.chain import Entry, Record
from seedswarm.errors import PeerError, printable
from seedswarm.rounds import NO_DIFFERENCE, Kind, Round
from seedswarm.wire import seedswarm_pb2 as pb

VERSION = 1

_SCALARS = ("number", "basis", "sigma", "first", "width", "unit", "samples", "parents", "shared", "reference")


def reason(text: str) -> str:
    """Text that is about to travel, or just has."""
    return printable(text, limits.MAX_REASON_BYTES)


def notice(code: pb.Notice.Code.ValueType, text: str) -> pb.Notice:
    return pb.Notice(code=code, reason=reason(text))


def encode_page(entries: Sequence[Entry]) -> pb.Page:
    records = [entry.record for entry in entries]
    gaps = [record.gap for record in records]
    return pb.Page(
        steps=[record.step for record in records],
        losses=[record.loss for record in records],
        gaps=gaps if any(gaps) else [],
        evaluations=[record.evaluations for record in records],
        signature=entries[-1].signature,
    )


def decode_page(page: pb.Page, generation: int, head: bytes) -> list[Entry]:
    """Link a page's records on to `head`. The caller checks the last entry's signature."""
    count = len(page.steps)
    gaps = page.gaps or [0.0] * count
    if not 0 < count == len(page.losses) == len(gaps) == len(page.evaluations):
        raise PeerError("a page's columns differ in length")
    entries = []
    for place, fields in enumerate(zip(page.steps, page.losses, gaps, page.evaluations, strict=True), 1):
        record = Record(*fields)
        if not (record.loss > -math.inf and record.gap >= 0 and record.evaluations < 1 << 63):
            raise PeerError("a record's notes are out of range")
        head = record.link(head)
        entries.append(Entry(generation + place, record, head, page.signature if place == count else b""))
    return entries


def encode_round(round: Round) -> pb.Round:
    return pb.Round(
        kind=pb.Round.Kind.Value(round.kind.name),
        directions=[direction for direction, _ in round.points],
        lengths=[length for _, length in round.points],
        **{name: getattr(round, name) for name in _SCALARS},
    )


def decode_lease(lease: pb.Lease, seed: int, generation: int) -> tuple[Round, list[int]]:
    message, units = lease.round, list(lease.units)
    if message.kind not in pb.Round.Kind.values() or len(message.directions) != len(message.lengths):
        raise PeerError("a lease has an unknown kind, or uneven points")
    points = tuple(zip(message.directions, message.lengths, strict=True))
    scalars = {name: getattr(message, name) for name in _SCALARS}
    round = Round(seed, generation, kind=Kind(message.kind), points=points, **scalars)
    most = {Kind.BALLOT: limits.MAX_CHILDREN, Kind.POINTS: len(points)}.get(round.kind, limits.MAX_DIRECTIONS)
    if not (
        round.unit > 0
        and 0 < round.width <= most - round.first
        and all(direction < limits.MAX_DIRECTIONS for direction in message.directions)
        and all(map(math.isfinite, (round.sigma, round.reference, *message.lengths)))
        and units
        and max(units) < round.units
        and sum(round.size(unit) for unit in units if unit >= round.parents) <= limits.MAX_LEASE_VALUES
    ):
        raise PeerError("a lease is out of range")
    return round, units


def encode_answers(report: pb.Report, round: Round, units: list[int], answers: list[Floats]) -> None:
    for unit, answer in zip(units, answers, strict=True):
        (report.parents if unit < round.parents else report.values).extend(answer.tolist())


def decode_answers(report: pb.Report, round: Round, units: list[int]) -> list[Floats] | None:
    """None if the node let the lease go."""
    if not report.parents and not report.values:
        return None
    parents, values = np.array(report.parents[:], np.float64), np.array(report.values[:], np.float64)
    # Whatever a node sends that is not a number is a failure, and only a slope's failure has a sign.
    for column in (parents,) if round.kind is Kind.SLOPES else (parents, values):
        column[~np.isfinite(column)] = np.inf
    answers: list[Floats] = []
    parents_used = values_used = 0
    for unit in units:
        if unit < round.parents:
            answers.append(parents[parents_used : (parents_used := parents_used + 1)])
        else:
            answers.append(values[values_used : (values_used := values_used + round.size(unit))])
    if (parents_used, values_used) != (len(parents), len(values)):
        raise PeerError("a report has too many or too few values for its lease")
    if round.kind is Kind.BALLOT:
        _check_ballots(round, units, answers)
    return answers


def _check_ballots(round: Round, units: list[int], answers: list[Floats]) -> None:
    for unit, answer in zip(units, answers, strict=True):
        if unit >= round.parents and answer[0] != NO_DIFFERENCE and float(answer[0]) not in round.span(unit):
            raise PeerError("a ballot names a child that is not on it")
