"""What a worker sends to its compiler and its host. Each message is its length, and then its bytes."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass

_LENGTH_BYTES = 8


@dataclass(frozen=True)
class Job:
    """An order to run one guest."""

    words: list[str]
    root: str
    """The folder that holds the next two."""
    folder: str
    temporary: str
    most_bytes: int
    """How large `root` may grow."""
    question: str | None
    """All of its input. With None, it reads the rest of the host's, and is the host's last guest."""

    def pack(self) -> bytes:
        return framed(json.dumps(asdict(self)).encode())

    @classmethod
    def receive(cls) -> Job:
        return cls(**json.loads(receive()))


def framed(message: bytes) -> bytes:
    return len(message).to_bytes(_LENGTH_BYTES) + message


def receive() -> bytes:
    """Read one message from standard input, and not a byte of what follows. Exits at the end of the input."""
    return _read(int.from_bytes(_read(_LENGTH_BYTES)))


def _read(count: int) -> bytes:
    data = bytearray()
    while len(data) < count:
        if not (part := os.read(0, min(count - len(data), 1 << 16))):
            raise SystemExit
        data += part
    return bytes(data)


def note(descriptor: int, mark: str, text: str) -> None:
    """Print a line that the worker's `Stream` can tell from a guest's."""
    os.write(descriptor, f"\n{mark}{text}\n".encode())
