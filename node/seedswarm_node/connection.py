"""What a node needs of its connection to a hub, whether that is gRPC or a tab's WebSocket."""

from __future__ import annotations

import asyncio
from abc import ABC, abstractmethod
from contextlib import suppress

from google.protobuf.message import DecodeError

from seedswarm.core.errors import ProtocolError
from seedswarm.core.wire import seedswarm_pb2 as pb

GOODBYE_SECONDS = 3.0


class Connection(ABC):
    address: str
    certificate: bytes
    """What the node's proof of its key is bound to."""
    host: str
    """The IP address that answered, if that is known."""

    @abstractmethod
    async def send(self, message: pb.FromNode) -> None:
        """Send a message. A failure shows only in `receive`, after whatever the coordinator said last."""

    @abstractmethod
    async def _read(self) -> bytes:
        """Wait for the next message's bytes. Raises LostError."""

    @abstractmethod
    async def _wait_closed(self) -> None:
        """Wait until the other end has closed."""

    async def receive(self) -> pb.FromCoordinator:
        try:
            return pb.FromCoordinator.FromString(await self._read())
        except DecodeError:
            raise ProtocolError("a message cannot be decoded") from None

    async def leave(self, goodbye: pb.FromNode) -> None:
        """Say goodbye, and wait a little for the other end to close, which shows that it arrived."""
        with suppress(TimeoutError):
            async with asyncio.timeout(GOODBYE_SECONDS):
                await self.send(goodbye)
                await self._wait_closed()
