"""The bound of every field that is not of fixed size. Both ends check all that they receive."""

from __future__ import annotations

from functools import cache

from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from seedswarm.core import limits
from seedswarm.core.chain.signing import SIGNATURE_BYTES
from seedswarm.core.errors import ProtocolError

HASH_BYTES = KEY_BYTES = NONCE_BYTES = 32
SECRET_BYTES = 16
_LINEAGE_BYTES = 8 * limits.MAX_RESTORES + SIGNATURE_BYTES

# Bytes of a string, or items of a list. Each step in a page is also held to its strategy's length, and
# each peer must be an IP address and a port.
BOUNDS = {
    "Challenge.nonce": NONCE_BYTES,
    "Hello.key": KEY_BYTES,
    "Hello.proof": SIGNATURE_BYTES,
    "Hello.secret": SECRET_BYTES,
    "Hello.name": limits.MAX_NAME_BYTES,
    "Hello.ticket": SIGNATURE_BYTES,
    "Hello.series_ticket": SIGNATURE_BYTES,
    "Welcome.series": KEY_BYTES,
    "Welcome.series_ticket": SIGNATURE_BYTES,
    "Welcome.genesis": limits.MAX_GENESIS_BYTES,
    "Welcome.proposal": limits.MAX_GENESIS_BYTES,
    "Welcome.amendment": limits.MAX_AMENDMENT_BYTES,
    "Welcome.profile": limits.MAX_PROFILE_BYTES,
    "Ready.profile": limits.MAX_PROFILE_BYTES,
    "Welcome.description": limits.MAX_DESCRIPTION_BYTES,
    "Welcome.page": limits.MAX_ADDRESS_BYTES,
    "Welcome.lineage": _LINEAGE_BYTES,
    "Welcome.ticket": SIGNATURE_BYTES,
    "Welcome.peers": limits.MAX_PEERS,
    "Welcome.banned": limits.BAN_MARK_BYTES * limits.MAX_TOLD_BANS,
    "Update.banned": limits.BAN_MARK_BYTES * limits.MAX_TOLD_BANS,
    "Welcome.kits": HASH_BYTES * limits.MAX_SIGNED_KITS + SIGNATURE_BYTES,
    "Welcome.trust": limits.MAX_REASON_BYTES,
    "Offer.genesis": limits.MAX_GENESIS_BYTES,
    "Offer.lineage": _LINEAGE_BYTES,
    "SignedHead.head": HASH_BYTES,
    "SignedHead.signature": SIGNATURE_BYTES,
    "Update.peers": limits.MAX_PEERS,
    "Update.disputes": limits.MAX_DISPUTES,
    # It has a geometry, a layout and a scaling, not all of which a genesis keeps.
    "Ready.description": 3 * limits.MAX_GENESIS_BYTES,
    "Ready.head": HASH_BYTES,
    "Page.steps": limits.MAX_PAGE_RECORDS,
    "Page.losses": limits.MAX_PAGE_RECORDS,
    "Page.gaps": limits.MAX_PAGE_RECORDS,
    "Page.evaluations": limits.MAX_PAGE_RECORDS,
    "Page.signature": SIGNATURE_BYTES,
    "Checkpoint.head": HASH_BYTES,
    "Checkpoint.totals": 2 + 4 * limits.MAX_SCALING_VALUES + 6 * limits.MAX_DIRECTIONS,
    "Checkpoint.signature": SIGNATURE_BYTES,
    "Lease.units": limits.MAX_LEASE_UNITS,
    "Round.directions": limits.MAX_CHILDREN,
    "Round.lengths": limits.MAX_CHILDREN,
    "Round.stencils": limits.MAX_STENCILS,
    "Stencil.offset": limits.MAX_COORDINATES,
    "Stencil.lengths": limits.MAX_COORDINATES,
    "Report.parents": limits.MAX_LEASE_UNITS,
    "Report.losses": limits.MAX_LEASE_UNITS,
    "Report.values": limits.MAX_LEASE_VALUES,
    "Report.precise_values": limits.MAX_LEASE_VALUES // 2,
    "Report.projections": limits.MAX_LEASE_VALUES,
    "Report.failures": limits.MAX_LEASE_ERRORS,
    "Failure.error": limits.MAX_ERROR_BYTES,
    "Report.digest": limits.SHORT_DIGEST_BYTES,
    "Report.report": limits.MAX_METRICS,
    "Report.report_error": limits.MAX_REASON_BYTES,
    "Report.scaling": limits.MAX_SCALING_VALUES,
    "Finish.reason": limits.MAX_REASON_BYTES,
    "Goodbye.error": limits.MAX_REASON_BYTES,
    "Goodbye.digest": HASH_BYTES,
    "Goodbye.report": limits.MAX_METRICS,
    "Goodbye.values": limits.MAX_METRICS,
    "Goodbye.slopes": limits.MAX_METRICS,
    "Details.start": limits.MAX_METRICS,
    "Details.axes": limits.MAX_METRICS,
    "Axis.name": limits.MAX_NAME_BYTES,
    "Residuals.values": limits.MAX_SHOWN_RESIDUALS,
    "Residuals.indices": limits.MAX_SHOWN_RESIDUALS,
    "Metric.name": limits.MAX_NAME_BYTES,
    "Metric.word": limits.MAX_NAME_BYTES,
    "Notice.reason": limits.MAX_REASON_BYTES,
}
_BY_FULL_NAME = {f"seedswarm.v1.{name}": bound for name, bound in BOUNDS.items()}


@cache
def _rule(field: FieldDescriptor) -> tuple[int | None, bool]:
    """A field's bound, and whether it holds messages. It is cached because asking a descriptor is slow."""
    return _BY_FULL_NAME.get(field.full_name), field.message_type is not None


def check(message: Message) -> None:
    for field, value in message.ListFields():
        bound, nested = _rule(field)
        if bound is not None and len(value.encode() if isinstance(value, str) else value) > bound:
            raise ProtocolError(f"{field.full_name} is longer than {bound}")
        if nested:
            for part in value if field.is_repeated else [value]:
                check(part)
