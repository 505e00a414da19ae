"""The listening end of the protocol's one stream, for a hub, a peer and a restore."""

from __future__ import annotations

import asyncio
import ipaddress
import secrets
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from urllib.parse import unquote

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1.health import aio as health_aio
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server

from seedswarm.core.chain import signing
from seedswarm.core.errors import LostError, ProtocolError, UserError
from seedswarm.core.limits import HANDSHAKE_SECONDS, OWN_FILES, REFUSING_FILES
from seedswarm.core.wire import bounds, codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.network import tls, transport
from seedswarm.network.listening import check_free
from seedswarm.storage.keys import verifies
from seedswarm.util import machine

# Lets the last messages leave.
CLOSING_SECONDS = 2.0

_Context = grpc.aio.ServicerContext[bytes, pb.FromCoordinator]


class Stream(ABC):
    """One stream that a node has opened, as the listener sees it."""

    host: str
    """The IP address that the other end dialled from, if that is known."""
    origin = ""
    """That of its page, if the other end is a browser's tab."""

    @abstractmethod
    async def _read(self) -> bytes:
        """Wait for the next message's bytes. Raises LostError."""

    @abstractmethod
    async def send(self, message: pb.FromCoordinator) -> None:
        """Raises LostError."""

    async def receive(self) -> pb.FromNode:
        """Read the next message. Bytes that do not parse give a message of no known kind."""
        try:
            return pb.FromNode.FromString(await self._read())
        except DecodeError:
            return pb.FromNode()

    async def expect(self, kind: str) -> pb.FromNode:
        bounds.check(message := await self.receive())
        if message.WhichOneof("body") != kind:
            raise ProtocolError(f"it did not send the {kind} that was due")
        return message

    async def refuse(self, code: pb.Notice.Code.ValueType, reason: str) -> None:
        await self.send(pb.FromCoordinator(refusal=codec.notice(code, reason)))

    async def greet(self, run: bytes, certificate: bytes) -> pb.Hello:
        """Do the handshake, as far as the node's proof of its key."""
        nonce = secrets.token_bytes(bounds.NONCE_BYTES)
        async with asyncio.timeout(HANDSHAKE_SECONDS):
            await self.send(pb.FromCoordinator(challenge=pb.Challenge(version=codec.VERSION, nonce=nonce)))
            hello = (await self.expect("hello")).hello
        if mismatch := codec.version_mismatch(hello.version, codec.VERSION):
            await self.refuse(pb.Notice.VERSION, mismatch)
            raise LostError(mismatch)
        if not verifies(hello.key, hello.proof, signing.join_statement(run, certificate, nonce)):
            raise ProtocolError("the node's proof of its key is wrong")
        return hello

    async def greet_member(self, run: bytes, certificate: bytes) -> pb.Hello:
        """Do the handshake where there is no roster: a member shows its ticket, and proves the key in it."""
        hello = await self.greet(run, certificate)
        if not verifies(run, hello.ticket, signing.ticket_statement(hello.key)):
            raise ProtocolError("the node has no ticket of this run")
        return hello


class _GrpcStream(Stream):
    def __init__(self, context: _Context) -> None:
        self._context = context
        # gRPC gives `ipv6:%5B::1%5D:1234`.
        address = ipaddress.ip_address(
            unquote(context.peer()).partition(":")[2].rpartition(":")[0].strip("[]")
        )
        self.host = str(getattr(address, "ipv4_mapped", None) or address)

    async def _read(self) -> bytes:
        if not isinstance(data := await self._context.read(), bytes):
            raise LostError("the connection closed")
        return data

    async def send(self, message: pb.FromCoordinator) -> None:
        try:
            await self._context.write(message)
        except (grpc.aio.InternalError, grpc.aio.UsageError):
            raise LostError("the connection broke") from None


def capacity() -> float:
    """How many nodes a listener has files for, once its limit is raised."""
    return _connections() - REFUSING_FILES


def _connections() -> float:
    return max(machine.raise_file_limit() - OWN_FILES, 2 * REFUSING_FILES)


@asynccontextmanager
async def accepting(
    address: str, identity: tls.Identity, handle: Callable[[Stream], Awaitable[None]]
) -> AsyncIterator[int]:
    """Give each stream to `handle`; yields the port. It also serves gRPC's standard health service."""

    async def join(_: object, context: _Context) -> None:
        with suppress(LostError):
            await handle(_GrpcStream(context))

    server = transport.server(_connections())
    handler: grpc.RpcMethodHandler[bytes, pb.FromCoordinator] = grpc.stream_stream_rpc_method_handler(
        join, response_serializer=pb.FromCoordinator.SerializeToString
    )
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(transport.SERVICE, {"Join": handler})]
    )
    health = health_aio.HealthServicer()
    await health.set(transport.SERVICE, HealthCheckResponse.SERVING)
    add_HealthServicer_to_server(health, server)
    port = _bind(server, address, transport.server_credentials(identity))
    await server.start()
    try:
        yield port
    finally:
        await health.enter_graceful_shutdown()
        await server.stop(CLOSING_SECONDS)


def _bind(server: grpc.aio.Server, address: str, credentials: grpc.ServerCredentials) -> int:
    check_free(address)
    try:
        return server.add_secure_port(address, credentials)
    except RuntimeError:
        raise UserError(f"cannot listen on {address}; choose another address") from None
