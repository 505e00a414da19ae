"""A system call that a filter has held for the broker: its arguments, the caller's memory and files, and the answer."""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import struct
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from seedswarm.sandbox.syscalls import call

assert sys.platform == "linux"

# In place of a folder's descriptor: the working folder.
HERE = -100
MAX_PATH_BYTES = 4096

_REQUEST, _ANSWER, _ADDITION = struct.Struct("QIIiIQ6Q"), struct.Struct("QqiI"), struct.Struct("QIIII")
_RECEIVE, _SEND, _ADD_DESCRIPTOR, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40182103, 0x40082104
_PROCEED, _AS_THE_RESULT, _SAME_CORE = 1, 2, 1
_OWN_FILES = re.compile(r"^/(proc/self|proc/thread-self|dev(?=/fd/))(?=/|$)")


def hasten(listener: int) -> None:
    """Have the broker run on the caller's core, which Linux does from 6.6 on."""
    with suppress(OSError):
        fcntl.ioctl(listener, _SET_FLAGS, _SAME_CORE)


def signed(argument: int) -> int:
    """An argument as the `int` of C that the kernel takes it for."""
    return ((argument & 0xFFFFFFFF) ^ 0x80000000) - 0x80000000


class Call:
    """One held call. The caller's other threads run on, so its memory and descriptors may change at any time."""

    def __init__(self, listener: int) -> None:
        """Wait for the next call. Raises OSError if its caller has gone meanwhile."""
        request = bytearray(_REQUEST.size)
        fcntl.ioctl(listener, _RECEIVE, request)
        self._listener, fields = listener, _REQUEST.unpack(request)
        self._id: int = fields[0]
        self.thread: int = fields[1]
        self.number: int = fields[3]
        self.arguments: tuple[int, ...] = fields[6:]

    def proceed(self) -> None:
        """Let the kernel make the call. That is safe only if the verdict rests on the arguments themselves."""
        self._answer(0, _PROCEED)

    def finish(self, error: int = 0) -> None:
        """End the call without the kernel's making it: with an error, or as a success."""
        self._answer(-error, 0)

    def give(self, descriptor: int, flags: int) -> None:
        """End an `open` with a file that the broker has opened, and close it here."""
        addition = _ADDITION.pack(self._id, _AS_THE_RESULT, descriptor, 0, flags & os.O_CLOEXEC)
        try:
            fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, addition)
        finally:
            os.close(descriptor)

    def _answer(self, error: int, flags: int) -> None:
        with suppress(OSError):
            fcntl.ioctl(self._listener, _SEND, _ANSWER.pack(self._id, 0, error, flags))

    def memory(self, address: int, size: int) -> bytes:
        """A copy of the caller's memory. It is shorter where that ends."""
        buffer = ctypes.create_string_buffer(size)
        here, there = struct.pack("QQ", ctypes.addressof(buffer), size), struct.pack("QQ", address, size)
        count = call("process_vm_readv", self.thread, here, 1, there, 1, 0)
        return buffer.raw[:count]

    def text(self, address: int) -> str:
        path, end, _ = self.memory(address, MAX_PATH_BYTES).partition(b"\0")
        if not end:
            raise OSError(errno.ENAMETOOLONG, "no end")
        return os.fsdecode(path)

    def seen_from_here(self, folder: int, path: str) -> str:
        """The name by which the broker reaches what the caller means by a path, or with none by a descriptor."""
        own = f"/proc/{self.thread}"
        if path.startswith("/"):
            return _OWN_FILES.sub(own, path)
        start = f"{own}/cwd" if signed(folder) == HERE else f"{own}/fd/{signed(folder)}"
        return f"{start}/{path}" if path else start

    def process(self) -> int:
        status = Path(f"/proc/{self.thread}/status").read_bytes()
        return int(status.rpartition(b"\nTgid:")[2].split()[0])

    @contextmanager
    def borrowed(self, descriptor: int) -> Iterator[int]:
        """The broker's own descriptor for one of the caller's, which no thread there can swap."""
        with closing(os.pidfd_open(self.process())) as process:
            copy = call("pidfd_getfd", process, signed(descriptor), 0)
        with closing(copy):
            yield copy


@contextmanager
def closing(descriptor: int) -> Iterator[int]:
    try:
        yield descriptor
    finally:
        os.close(descriptor)
