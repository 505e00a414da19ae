"""Converts between the library's objects and the schema's messages. Decoding raises ProtocolError for nonsense."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from itertools import islice
from operator import attrgetter

import numpy as np

from seedswarm.core import limits
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.records import Checkpoint, Entry, Record
from seedswarm.core.errors import ProtocolError, printable
from seedswarm.core.rounds.kinds import KINDS, capped
from seedswarm.core.rounds.round import Errors, Round, Work
from seedswarm.core.rounds.stencils import BEST, Stencil
from seedswarm.core.wire import seedswarm_pb2 as pb

# Of the protocol. Raise it in any release whose nodes must do something new, such as run a new decoder or objective.
VERSION = 2

# What most rounds of a run have in common, and so travels only when it changes.
_SHAPE = ("kind", "first", "width", "unit", "samples", "parents", "shared")


def reason(text: str) -> str:
    """Make text printable and short enough for a message, before it is sent or after it is received."""
    return printable(text, limits.MAX_REASON_BYTES)


def error_text(text: str) -> str:
    """The same for why an evaluation failed, which may be longer."""
    return printable(text, limits.MAX_ERROR_BYTES)


def version_mismatch(node: int, hub: int) -> str:
    """Tell a volunteer what to do if the node's version of the protocol is not the hub's. Empty if it is."""
    if node == hub:
        return ""
    if node > hub:
        return (
            "this seedswarm is newer than the run's; ask the owner to upgrade, or install the run's release"
        )
    return (
        "this seedswarm is older than the run's; ask the owner for a new invitation, from `seedswarm invite "
        "--message`, and run its install line. Then join as before, and you stay the same member"
    )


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
    """Link a page's records on to `head`. The caller checks them, and the last entry's signature."""
    count = len(page.steps)
    gaps = page.gaps or [0.0] * count
    if not 0 < count == len(page.losses) == len(gaps) == len(page.evaluations):
        raise ProtocolError("a page's columns differ in length")
    entries = []
    for place, fields in enumerate(zip(page.steps, page.losses, gaps, page.evaluations, strict=True), 1):
        record = Record(*fields)
        head = record.link(head)
        entries.append(Entry(generation + place, record, head, page.signature if place == count else b""))
    return entries


def signed_head(entry: Entry) -> pb.SignedHead:
    return pb.SignedHead(generation=entry.generation, head=entry.head, signature=entry.signature)


def encode_checkpoint(checkpoint: Checkpoint) -> pb.Checkpoint:
    return pb.Checkpoint(**vars(checkpoint))


def decode_checkpoint(message: pb.Checkpoint) -> Checkpoint:
    return Checkpoint(message.generation, message.head, message.totals, message.signature)


_shape_of_round = attrgetter("kind.number", *_SHAPE[1:])
_shape_of_message = attrgetter(*_SHAPE)


def encode_lease(update: pb.Update, round: Round, units: list[int], previous: Round | None) -> None:
    """Add a lease to an update that has its page. `previous` is the round of the stream's last lease."""
    message = update.lease.round
    message.number, message.basis, message.sigma = round.number, round.basis, round.sigma
    message.projections = round.projections
    if previous is None or _shape_of_round(previous) != _shape_of_round(round):
        message.MergeFrom(pb.Round(**dict(zip(_SHAPE, _shape_of_round(round), strict=True))))
    if update.page.losses[-1:] != [round.reference]:
        message.reference = round.reference
    for direction, length in round.points:
        message.directions.append(direction)
        message.lengths.append(length)
    for stencil in _stencils_for(round, units):
        message.stencils.add(**asdict(stencil))
    update.lease.units.extend(units)


def _stencils_for(round: Round, units: list[int]) -> Iterator[Stencil]:
    """The stencils that some units need. Each run of others shrinks to an empty one with as many points."""
    spans = [round.span(unit) for unit in units if unit >= round.parents] if round.stencils else []
    start, skipped = round.sampled, 0
    for stencil in round.stencils:
        if any(span.start < start + stencil.count and start < span.stop for span in spans):
            yield from [Stencil(BEST, count=skipped), stencil] if skipped else [stencil]
            skipped = 0
        else:
            skipped += stencil.count
        start += stencil.count
    if skipped:
        yield Stencil(BEST, count=skipped)


def decode_lease(
    update: pb.Update, seed: int, generation: int, previous: Round | None
) -> tuple[Round, list[int]]:
    message, units = update.lease.round, list(update.lease.units)
    if message.kind not in pb.Round.Kind.values() or len(message.directions) != len(message.lengths):
        raise ProtocolError("a lease has an unknown kind, or uneven points")
    points = tuple(zip(message.directions, message.lengths, strict=True))
    kind, first, width, unit, samples, parents, shared = (
        _shape_of_round(previous) if previous and not message.width else _shape_of_message(message)
    )
    round = Round(
        *(seed, generation, message.number, KINDS[kind], message.basis, message.sigma),
        *(first, width, unit, samples, parents, shared),
        reference=message.reference
        if message.HasField("reference") or not update.page.losses
        else update.page.losses[-1],
        points=points,
        stencils=tuple(map(_decode_stencil, message.stencils)),
        projections=message.projections,
    )
    if not (
        round.unit > 0
        and 0 < round.width <= round.kind.most_probes(round) - round.first
        and all(direction < limits.MAX_DIRECTIONS for direction in message.directions)
        and all(map(math.isfinite, (round.sigma, round.reference, *message.lengths)))
        and round.first <= round.sampled
        and (round.kind.has_parents or not round.parents)
        and round.projections <= (limits.MAX_PROJECTIONS if round.kind.is_precise else 0)
        and units
        and max(units) < round.units
        and sum(round.words(unit) for unit in units if unit >= round.parents) <= limits.MAX_LEASE_VALUES
    ):
        raise ProtocolError("a lease is out of range")
    return round, units


def _decode_stencil(message: pb.Stencil) -> Stencil:
    stencil = Stencil(
        message.base, tuple(message.offset), tuple(message.lengths), message.first, message.count
    )
    if stencil.base >= limits.MAX_BASES or not all(map(math.isfinite, (*stencil.offset, *stencil.lengths))):
        raise ProtocolError("a stencil is out of range")
    return stencil


def encode_answers(
    reply: pb.Report, round: Round, units: list[int], answers: list[Floats], losses: list[Floats] | None
) -> None:
    """Add a lease's answers to a reply: as the `losses` that they were made from, if those are given and few."""
    values = reply.precise_values if round.kind.is_precise else reply.values
    if losses and round.kind.method == "loss" and sum(map(len, losses)) <= limits.MAX_LEASE_UNITS:
        answers, values = losses, reply.losses
    for unit, answer in zip(units, answers, strict=True):
        (reply.parents if unit < round.parents else values).extend(round.plain(unit, answer).tolist())
        if round.projections:
            reply.projections.extend(round.projected(unit, answer).tolist())


def encode_errors(reply: pb.Report, errors: Sequence[Errors]) -> None:
    failures = ((place, row, text) for place, rows in enumerate(errors) for row, text in rows.items())
    for place, row, text in islice(failures, limits.MAX_LEASE_ERRORS):
        reply.failures.add(place=place, row=row, error=error_text(text))


def _decode_errors(reply: pb.Report, round: Round, units: list[int]) -> list[dict[int, str]]:
    errors: list[dict[int, str]] = [{} for _ in units] if reply.failures else []
    for failure in reply.failures:
        if failure.place >= len(units) or failure.row >= round.results(units[failure.place]):
            raise ProtocolError("a reply names a failure that is not in its lease")
        errors[failure.place][failure.row] = error_text(failure.error)
    return errors


def has_answers(reply: pb.Report) -> bool:
    return bool(reply.parents or reply.values or reply.precise_values or reply.losses)


def decode_answers(reply: pb.Report, round: Round, units: list[int]) -> Work | None:
    """Split a reply into one answer for each unit. Returns None if the node gave the lease up."""
    if not has_answers(reply):
        return None
    given = reply.precise_values if round.kind.is_precise else reply.values
    if (exact := bool(reply.losses)) and (given or round.projections or round.kind.method != "loss"):
        raise ProtocolError("a reply has losses where it should have values")
    # Whatever a node sends that is not a number is a failure, and only a slope's failure has a sign.
    parents, sent = np.array(_unsigned(reply.parents)), reply.losses or given
    values = np.array(sent[:] if round.kind.signs_failures and not exact else _unsigned(sent))
    values = values if exact else capped(values, round.kind.largest)
    parts: list[Floats] = []
    parents_used = values_used = 0
    length = round.cost if exact or round.projections else round.size
    for unit in units:
        if unit < round.parents:
            parts.append(parents[parents_used : (parents_used := parents_used + 1)])
        else:
            parts.append(values[values_used : (values_used := values_used + length(unit))])
    if (parents_used, values_used) != (len(parents), len(values)):
        raise ProtocolError("a reply has too many or too few values for its lease")
    if round.projections or reply.projections:
        parts = _with_projections(reply, round, units, parts)
    if exact:
        return Work.of(round, units, parts, reply.seconds, _decode_errors(reply, round, units))
    for unit, answer in zip(units, parts, strict=True):
        if round.is_ballot(unit) and not round.kind.is_possible(round.span(unit), answer):
            raise ProtocolError("a ballot names a child that is not on it")
    return Work(parts, reply.seconds, _decode_errors(reply, round, units))


def _with_projections(reply: pb.Report, round: Round, units: list[int], losses: list[Floats]) -> list[Floats]:
    """Join each unit's losses and projections. One that is no number fails its evaluation."""
    ends = np.cumsum([round.size(unit) - len(part) for unit, part in zip(units, losses, strict=True)])
    if ends[-1] != len(reply.projections) or not round.projections:
        raise ProtocolError("a reply has too many or too few projections for its lease")
    answers = []
    for part, shares in zip(losses, np.split(np.array(reply.projections), ends[:-1]), strict=True):
        rows = shares.reshape(len(part), -1)
        sound = np.isfinite(part) & np.isfinite(rows).all(axis=1)
        answers.append(np.append(np.where(sound, part, np.inf), np.where(sound[:, None], rows, 0.0)))
    return answers


def _unsigned(values: Sequence[float]) -> list[float]:
    return [value if math.isfinite(value) else math.inf for value in values[:]]
