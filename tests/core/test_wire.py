"""The schema, invites and certificates."""

import subprocess
import sys
import tomllib

import pytest
from cryptography import x509
from google.protobuf.descriptor import FieldDescriptor as Field
from hypothesis import given
from hypothesis import strategies as st

from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.wire import bounds
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import PREFIX, Invite
from seedswarm.network import tls
from seedswarm.storage.keys import Key
from support import ROOT, UNDER_WINE

# Nothing else can travel after the handshake: no parameters, data, code or pickles. A list gives its most
# items, and bytes or text their most bytes. Each step is held to its strategy's length as well.
AFTER_THE_HANDSHAKE = {
    "update.number": "uint64",
    "update.notice.code": "enum",
    "update.notice.reason": "string 400",
    "update.notice.head.generation": "uint32",
    "update.notice.head.head": "bytes 32",
    "update.notice.head.signature": "bytes 64",
    "update.banned": "bytes 80000",
    "update.peers": "string list 4",
    "update.disputes": "message list 8",
    "update.disputes.round": "uint32",
    "update.disputes.unit": "uint32",
    "update.progress.wait": "enum",
    "update.progress.done": "uint32",
    "update.progress.seconds_left": "uint32",
    "update.progress.share": "uint32",
    "update.progress.rank": "uint32",
    "update.progress.ranked": "uint32",
    "update.rebuild": "bool",
    "update.checkpoint.generation": "uint32",
    "update.checkpoint.head": "bytes 32",
    "update.checkpoint.totals": "bytes 204802",
    "update.checkpoint.signature": "bytes 64",
    "update.page.steps": "bytes list 1024",
    "update.page.losses": "double list 1024",
    "update.page.gaps": "float list 1024",
    "update.page.evaluations": "uint64 list 1024",
    "update.page.signature": "bytes 64",
    "update.behind": "uint32",
    "update.digest": "bool",
    "update.report": "bool",
    "update.scaling": "bool",
    "update.lease.round.number": "uint32",
    "update.lease.round.kind": "enum",
    "update.lease.round.basis": "uint32",
    "update.lease.round.sigma": "float",
    "update.lease.round.first": "uint32",
    "update.lease.round.width": "uint32",
    "update.lease.round.unit": "uint32",
    "update.lease.round.samples": "uint32",
    "update.lease.round.parents": "uint32",
    "update.lease.round.shared": "bool",
    "update.lease.round.reference": "double",
    "update.lease.round.directions": "uint32 list 256",
    "update.lease.round.lengths": "float list 256",
    "update.lease.round.projections": "uint32",
    "update.lease.round.stencils": "message list 256",
    "update.lease.round.stencils.base": "uint32",
    "update.lease.round.stencils.offset": "float list 512",
    "update.lease.round.stencils.lengths": "float list 512",
    "update.lease.round.stencils.first": "uint32",
    "update.lease.round.stencils.count": "uint32",
    "update.lease.units": "uint32 list 4096",
    "update.lease.split": "bool",
    "update.lease.exact": "bool",
    "update.finish.reason": "string 400",
    "refusal.code": "enum",
    "refusal.reason": "string 400",
    "refusal.head.generation": "uint32",
    "refusal.head.head": "bytes 32",
    "refusal.head.signature": "bytes 64",
    "fetch.after": "uint32",
    "page.steps": "bytes list 1024",
    "page.losses": "double list 1024",
    "page.gaps": "float list 1024",
    "page.evaluations": "uint64 list 1024",
    "page.signature": "bytes 64",
    "report.update": "uint64",
    "report.parents": "double list 4096",
    "report.losses": "double list 4096",
    "report.values": "float list 65536",
    "report.projections": "float list 65536",
    "report.precise_values": "double list 32768",
    "report.seconds": "float",
    "report.failures": "message list 128",
    "report.failures.place": "uint32",
    "report.failures.row": "uint32",
    "report.failures.error": "string 1000",
    "report.digest": "bytes 8",
    "report.workers": "uint32",
    "report.scaling": "float list 2048",
    "report.report_seconds": "float",
    "report.report": "message list 256",
    "report.report.name": "string 40",
    "report.report.value": "double",
    "report.report.word": "string 40",
    "report.report.flag": "bool",
    "report.report_error": "string 400",
    "report.details.start": "double list 256",
    "report.details.axes": "message list 256",
    "report.details.axes.name": "string 40",
    "report.details.axes.offset": "double",
    "report.details.axes.factor": "double",
    "report.details.axes.log": "bool",
    "report.details.axes.integer": "bool",
    "report.details.residuals.loss": "double",
    "report.details.residuals.values": "double list 2000",
    "report.details.residuals.indices": "uint32 list 2000",
    "goodbye.error": "string 400",
    "goodbye.digest": "bytes 32",
    "goodbye.report": "message list 256",
    "goodbye.report.name": "string 40",
    "goodbye.report.value": "double",
    "goodbye.report.word": "string 40",
    "goodbye.report.flag": "bool",
    "goodbye.values": "message list 256",
    "goodbye.values.name": "string 40",
    "goodbye.values.value": "double",
    "goodbye.values.word": "string 40",
    "goodbye.values.flag": "bool",
    "goodbye.slopes": "message list 256",
    "goodbye.slopes.name": "string 40",
    "goodbye.slopes.value": "double",
    "goodbye.slopes.word": "string 40",
    "goodbye.slopes.flag": "bool",
    "goodbye.details.start": "double list 256",
    "goodbye.details.axes": "message list 256",
    "goodbye.details.axes.name": "string 40",
    "goodbye.details.axes.offset": "double",
    "goodbye.details.axes.factor": "double",
    "goodbye.details.axes.log": "bool",
    "goodbye.details.axes.integer": "bool",
    "goodbye.details.residuals.loss": "double",
    "goodbye.details.residuals.values": "double list 2000",
    "goodbye.details.residuals.indices": "uint32 list 2000",
}
HANDSHAKE = ("challenge", "hello", "welcome", "ready", "offer")
TYPES = {getattr(Field, name): name[5:].lower() for name in dir(Field) if name.startswith("TYPE_")}


def fields(descriptor, prefix=""):
    for field in descriptor.fields:
        if field.message_type is None or field.is_repeated:
            yield prefix + field.name, field
        if field.message_type:
            yield from fields(field.message_type, f"{prefix}{field.name}.")


ALL_FIELDS = dict([*fields(pb.FromCoordinator.DESCRIPTOR), *fields(pb.FromNode.DESCRIPTOR)])


def bound_of(field):
    return bounds.BOUNDS.get(f"{field.containing_type.name}.{field.name}")


def test_every_field_after_the_handshake_is_listed_with_its_bound():
    found = {
        path: TYPES[field.type]
        + " list" * field.is_repeated
        + (f" {bound_of(field)}" if bound_of(field) else "")
        for path, field in ALL_FIELDS.items()
        if not path.startswith(HANDSHAKE)
    }
    assert found == AFTER_THE_HANDSHAKE


@pytest.mark.parametrize(
    "path",
    [
        path
        for path, f in ALL_FIELDS.items()
        if f.is_repeated or f.type in (Field.TYPE_BYTES, Field.TYPE_STRING)
    ],
)
def test_each_bound_is_enforced(path):
    field, (*parents, name) = ALL_FIELDS[path], path.split(".")

    def message(size):
        root = part = (
            pb.FromNode() if parents[0] in pb.FromNode.DESCRIPTOR.fields_by_name else pb.FromCoordinator()
        )
        for parent in parents:
            part = getattr(part, parent)
            part = part.add() if hasattr(part, "add") else part
        item = {Field.TYPE_BYTES: b"x", Field.TYPE_STRING: "x"}.get(field.type, 0)
        item = getattr(pb, field.message_type.name)() if field.message_type else item
        getattr(part, name).extend([item] * size) if field.is_repeated else setattr(part, name, item * size)
        return root

    bounds.check(message(bound_of(field)))
    with pytest.raises(ProtocolError, match=name):
        bounds.check(message(bound_of(field) + 1))


@pytest.mark.skipif(UNDER_WINE, reason="packages are installed for Wine without their .exe launchers")
def test_the_stubs_are_current_and_the_dependency_floors_match_them():
    subprocess.run([sys.executable, ROOT / "scripts/protos.py", "--check"], check=True)
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    protobuf = (
        (ROOT / "seedswarm/core/wire/seedswarm_pb2.py")
        .read_text()
        .split("Protobuf Python Version: ")[1]
        .split()[0]
    )
    assert f"protobuf>={protobuf}" in dependencies


def test_every_code_is_documented():
    page = (ROOT / "docs/reference/protocol.md").read_text(encoding="utf-8")
    assert [code for code in pb.Notice.Code.keys() if code != "NONE" and f"`{code}`" not in page] == []  # noqa: SIM118


INVITE = Invite(("example.org:7447", "[::1]:9"), bytes(range(32)), bytes(range(16)))


def test_an_invite_needs_no_quoting_and_survives_a_mail_program():
    text = INVITE.encode()
    assert text.isalnum()
    assert Invite.decode(f"  {text[:70].upper()}\r\n{text[70:]}\n") == INVITE
    assert repr(INVITE.secret) not in repr(INVITE)


@given(st.integers(0, len(INVITE.encode()) - 2), st.text(max_size=3))
def test_a_damaged_invite_is_refused(place, junk):
    text = INVITE.encode()
    damaged = text[:place] + junk + text[place + 1 :]
    if "".join(damaged.split()).lower() != text:
        with pytest.raises(UserError):
            Invite.decode(damaged)


@given(st.text())
def test_any_text_is_refused_as_an_invite(text):
    with pytest.raises(UserError):
        Invite.decode(PREFIX + text)


@pytest.mark.parametrize("address", ["host", "unix:/tmp/x:1", "a b:1", "::1:80", "host:70000", "host:\u0663"])
def test_an_address_is_only_a_host_and_a_port(address):
    with pytest.raises(UserError, match="HOST:PORT"):
        Invite((address,), INVITE.run, INVITE.secret)


def test_only_the_runs_key_vouches_for_a_certificate_and_dates_do_not_matter():
    run, other = Key(bytes(32)), Key(bytes(range(32)))
    certificate = tls.Identity.create(run).certificate
    assert tls.vouched(certificate, run.public)
    assert not tls.vouched(certificate, other.public)
    assert not tls.vouched(certificate[:-9], run.public)
    parsed = x509.load_der_x509_certificate(certificate)
    assert (parsed.not_valid_before_utc.year, parsed.not_valid_after_utc.year) == (1970, 9999)
