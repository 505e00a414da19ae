"""Decides the system calls that a filter cannot, since they depend on what an argument points to or names.

A path in the caller's memory can change between a check and its use. So wherever safety rests on a path, the broker
opens the file itself, checks what it has opened, and makes the call in the caller's place.
"""

from __future__ import annotations

import errno
import os
import socket
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from seedswarm.sandbox import calls, syscalls
from seedswarm.sandbox.calls import HERE, Call, closing, signed
from seedswarm.sandbox.family import Family
from seedswarm.sandbox.opening import Opener
from seedswarm.sandbox.policy import Places, Policy
from seedswarm.sandbox.refusals import Action, Recorder

assert sys.platform == "linux"

# Calls of `connect` that may wait at once. Each takes a thread.
MOST_CONNECTING = 64
_NO_FOLLOW = 0x100
_TIMES_BYTES = 32
_MAX_ADDRESS_BYTES = 128
# What `setpriority` and `ioprio_set` take for "one process", as against a group or all of a user's.
_PRIORITY_OF_PROCESS, _IO_PRIORITY_OF_PROCESS = 0, 1
# CUDA does not start unless it can listen at a name that begins so.
_CUDA_SOCKET = b"\0cuda-uvmfd-"

_Handler = Callable[..., None]


class Broker:
    """Answers the held calls of one sandbox. Each handler takes the call and its arguments, and may raise OSError."""

    def __init__(self, policy: Policy, places: Places, family: Family, recorder: Recorder) -> None:
        self._policy, self._family, self._record = policy, family, recorder.record
        self._private = str(places.private), str(places.shared_memory)
        self._connecting = threading.Semaphore(MOST_CONNECTING)
        handlers = (
            self._for_files() | self._for_processes() | Opener(policy, places, family, recorder).handlers()
        )
        handlers |= dict.fromkeys(("socket", "socketpair"), self._refuse_socket)
        handlers |= {"connect": self._connect_in_thread, "listen": self._listen}
        self._handlers = {
            number: handlers[name] for name, number in syscalls.numbers().items() if name in handlers
        }

    def serve(self, listener: int) -> None:
        calls.hasten(listener)
        while True:
            with suppress(FileNotFoundError):
                call = Call(listener)
                _answer(self._handlers[call.number], call)

    def _for_files(self) -> dict[str, _Handler]:
        return {
            "chmod": lambda call, path, mode, *_: self._chmod(call, HERE, path, mode),
            "fchmod": lambda call, file, mode, *_: self._chmod(call, file, 0, mode),
            "fchmodat": lambda call, folder, path, mode, *_: self._chmod(call, folder, path, mode),
            "chown": lambda call, path, *_: self._chown(call, HERE, path, 0),
            "lchown": lambda call, path, *_: self._chown(call, HERE, path, _NO_FOLLOW),
            "fchown": lambda call, file, *_: self._chown(call, file, 0, 0),
            "fchownat": lambda call, folder, path, _, __, flags, ___: self._chown(call, folder, path, flags),
            "utimensat": self._set_times,
            "truncate": self._truncate,
        }

    @contextmanager
    def _private_file(self, call: Call, folder: int, address: int, flags: int = 0) -> Iterator[str]:
        """Yield a name that stays with the file that the caller names, and then end the call. Refuses any other's."""
        path = call.text(address) if address else ""
        follow = os.O_NOFOLLOW if flags & _NO_FOLLOW and path else 0
        with closing(os.open(call.seen_from_here(folder, path), os.O_PATH | follow)) as file:
            yield self._pinned(file, Action.WRITE)
        call.finish()

    def _pinned(self, file: int, action: Action) -> str:
        place = os.readlink(name := f"/proc/self/fd/{file}")  # noqa: PTH115
        if not any(place.startswith(f"{folder}/") for folder in self._private):
            raise self._refusal(action, place)
        return name

    def _chmod(self, call: Call, folder: int, address: int, mode: int) -> None:
        with self._private_file(call, folder, address) as file:
            os.chmod(file, mode & 0o777)  # noqa: PTH101

    def _chown(self, call: Call, folder: int, address: int, flags: int) -> None:
        """Leave the owner as it is. `cp -p` and `tar` ask for this, and the sandbox has only one user."""
        with self._private_file(call, folder, address, flags):
            pass

    def _set_times(self, call: Call, folder: int, address: int, times: int, flags: int, *_: int) -> None:
        given = call.memory(times, _TIMES_BYTES).ljust(_TIMES_BYTES, b"\0") if times else None
        with self._private_file(call, folder, address, flags) as file:
            syscalls.call("utimensat", HERE, file.encode(), given, 0)

    def _truncate(self, call: Call, address: int, length: int, *_: int) -> None:
        with self._private_file(call, HERE, address) as file:
            os.truncate(file, length)

    def _for_processes(self) -> dict[str, _Handler]:
        aimed = """tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open prlimit64
            sched_setaffinity sched_setscheduler sched_setparam sched_setattr"""
        return dict.fromkeys(aimed.split(), self._aim) | {
            "kill": self._kill,
            "setpriority": lambda call, kind, pid, *_: self._prioritise(
                call, kind == _PRIORITY_OF_PROCESS, pid
            ),
            "ioprio_set": lambda call, kind, pid, *_: self._prioritise(
                call, kind == _IO_PRIORITY_OF_PROCESS, pid
            ),
        }

    def _aim(self, call: Call, target: int, *_: int) -> None:
        """Let a call act on one process, if that is in the sandbox."""
        try:
            is_member = not signed(target) or self._family.holds(signed(target))
        except OSError:
            raise OSError(errno.ESRCH, "it has ended") from None
        if not is_member:
            raise self._refusal(Action.PROCESS, error=errno.EPERM)
        call.proceed()

    def _kill(self, call: Call, target: int, *_: int) -> None:
        if signed(target) >= -1:
            self._aim(call, target)
        elif self._family.has_group(-signed(target)):
            call.proceed()
        else:
            call.finish(errno.ESRCH)

    def _prioritise(self, call: Call, is_of_one: bool, target: int) -> None:
        if not is_of_one:
            raise self._refusal(Action.PROCESS, error=errno.EPERM)
        self._aim(call, target)

    def _refuse_socket(self, call: Call, family: int, *_: int) -> None:
        if signed(family) in (socket.AF_INET, socket.AF_INET6):
            self._record(Action.NETWORK)
        call.finish(errno.EACCES)

    def _connect_in_thread(self, call: Call, *_: int) -> None:
        """A connection may take minutes, or wait for another call of the sandbox's."""

        def connect() -> None:
            _answer(self._connect, call)
            self._connecting.release()

        if not self._connecting.acquire(blocking=False):
            raise OSError(errno.EAGAIN, "too many at once")
        threading.Thread(target=connect, daemon=True).start()

    def _connect(self, call: Call, descriptor: int, pointer: int, length: int, *_: int) -> None:
        """Connect a socket. A Unix one may reach only the private folder: others lead to the desktop, or to Docker."""
        address = call.memory(pointer, min(max(signed(length), 0), _MAX_ADDRESS_BYTES))
        with call.borrowed(descriptor) as own:
            if address[:2] != _unix_address(""):
                # The filter lets such a socket be made only where the network is allowed.
                syscalls.call("connect", own, address, len(address))
            elif not (path := os.fsdecode(address[2:].partition(b"\0")[0])):
                raise self._refusal(Action.SOCKET, f"@{os.fsdecode(address[3:])}")
            else:
                with closing(os.open(call.seen_from_here(HERE, path), os.O_PATH)) as file:
                    address = _unix_address(self._pinned(file, Action.SOCKET))
                    syscalls.call("connect", own, address, len(address))
        call.finish()

    def _listen(self, call: Call, descriptor: int, backlog: int, *_: int) -> None:
        """Let a socket listen, unless it has an abstract name: with that, it could pose as another program."""
        with call.borrowed(descriptor) as own:
            listener = socket.socket(fileno=own)
            try:
                name = listener.getsockname()
                if isinstance(name, bytes) and not (self._policy.gpu and name.startswith(_CUDA_SOCKET)):
                    raise self._refusal(Action.SOCKET, f"@{os.fsdecode(name[1:])}")
                if not name:
                    raise OSError(errno.EINVAL, "it is not bound")
                listener.listen(signed(backlog))
            finally:
                listener.detach()
        call.finish()

    def _refusal(self, action: Action, subject: str = "", error: int = errno.EACCES) -> OSError:
        self._record(action, subject)
        return OSError(error, "refused")


def _answer(handler: _Handler, call: Call) -> None:
    try:
        handler(call, *call.arguments)
    except OSError as error:
        call.finish(error.errno or errno.EPERM)
    except (ValueError, OverflowError):
        call.finish(errno.EINVAL)


def _unix_address(path: str) -> bytes:
    return struct.pack("H", socket.AF_UNIX) + path.encode()
