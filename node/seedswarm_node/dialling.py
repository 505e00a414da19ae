"""Opens a gRPC stream to a coordinator, a relay or a peer."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from typing import Any

import grpc

from seedswarm.core.errors import LostError
from seedswarm.core.limits import HANDSHAKE_SECONDS
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import Invite, split_address
from seedswarm.network import tls, transport
from seedswarm_node.connection import Connection
from seedswarm_node.recovery import OtherRunError

# The next address is tried after this, without giving up the earlier ones.
STAGGER_SECONDS = 0.3

_Found = tuple[str, bytes, str]
"""An address, the certificate there, and the IP address that answered."""


class _GrpcConnection(Connection):
    def __init__(self, channel: grpc.aio.Channel, found: _Found) -> None:
        self.address, self.certificate, self.host = found
        # Messages are not decoded by gRPC, which would hide a failure.
        self._call: grpc.aio.StreamStreamCall[Any, Any] = channel.stream_stream(
            f"/{transport.SERVICE}/Join", pb.FromNode.SerializeToString
        )()

    def close(self) -> None:
        self._call.cancel()
        # gRPC keeps the socket, and so a file at the other end, for as long as anything refers to the call.
        del self._call

    async def _read(self) -> bytes:
        try:
            data = await self._call.read()
        except grpc.aio.AioRpcError:
            raise LostError("the connection broke") from None
        if not isinstance(data, bytes):
            raise LostError("the other end closed the connection")
        return data

    async def send(self, message: pb.FromNode) -> None:
        with suppress(grpc.aio.AioRpcError, asyncio.InvalidStateError):
            # Cancelling a write would cancel the whole call, and with it the goodbye.
            await asyncio.shield(self._call.write(message))

    async def _wait_closed(self) -> None:
        await self._call.code()


@asynccontextmanager
async def connect(invite: Invite) -> AsyncIterator[Connection]:
    async with connect_to(await _find(invite)) as connection:
        yield connection


@asynccontextmanager
async def connect_to(found: _Found) -> AsyncIterator[Connection]:
    address, certificate, host = found
    async with transport.channel(host, split_address(address)[1], certificate) as channel:
        with closing(_GrpcConnection(channel, found)) as connection:
            yield connection


async def reach(address: str) -> _Found:
    try:
        return address, *await asyncio.wait_for(tls.fetch_certificate(address), HANDSHAKE_SECONDS)
    except (OSError, UnicodeError) as error:
        cause = "the connection was refused" if isinstance(error, ConnectionRefusedError) else str(error)
        raise LostError(f"cannot reach {address}: {cause or 'no answer'}") from None


async def _find(invite: Invite) -> _Found:
    """Find the first address whose certificate the invite's issuer vouches for. The secret goes only there."""

    async def attempt(place: int, address: str) -> _Found | LostError:
        await asyncio.sleep(place * STAGGER_SECONDS)
        try:
            found = await reach(address)
        except LostError as error:
            return error
        if tls.vouched(found[1], invite.issuer) and not tls.names_another_run(found[1], invite.run):
            return found
        return OtherRunError(
            f"what answers at {address} is not this invite's run; ask the owner for a fresh invite"
        )

    attempts = [asyncio.create_task(attempt(*item)) for item in enumerate(invite.addresses)]
    errors = []
    try:
        for finished in asyncio.as_completed(attempts):
            if not isinstance(result := await finished, LostError):
                return result
            errors.append(result)
    finally:
        for task in attempts:
            task.cancel()
    raise next((error for error in errors if isinstance(error, OtherRunError)), errors[0])
