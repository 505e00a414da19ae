"""The broker's part in opening files. It supplies three kinds that Landlock cannot grant, and names what is refused.

Every other call goes on to the kernel, where Landlock decides. So no mistake about its path can grant anything.
"""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress

from seedswarm.sandbox.calls import HERE, Call
from seedswarm.sandbox.family import Family
from seedswarm.sandbox.policy import Places, Policy
from seedswarm.sandbox.refusals import Action, Recorder
from seedswarm.sandbox.rules import UNNAMED

assert sys.platform == "linux"

_SHARED_MEMORY = re.compile(r"/dev/shm/(?!\.\.?\Z)([^/]+)")
# What code may learn of its own processes. Other files there describe the whole machine, such as `net` and `mounts`.
_PROCESS_FILE = re.compile(
    r"/proc/(self|thread-self|[0-9]+)((?:/task/[0-9]+)?/"
    r"(?:stat|statm|status|maps|smaps|smaps_rollup|cmdline|comm|auxv|io|limits|children|task|fd))/?"
)
_GPU_DEVICES = "/dev/nvidia", "/dev/kfd", "/dev/dri/", "/proc/driver/nvidia"
_PASSED_FLAGS = os.O_ACCMODE | os.O_CREAT | os.O_EXCL | os.O_TRUNC


class Opener:
    def __init__(self, policy: Policy, places: Places, family: Family, recorder: Recorder) -> None:
        self._family, self._record, self._is_watched = family, recorder.record, policy.watched
        self._shared = os.open(places.shared_memory, os.O_PATH)
        self._writable = _as_folders([str(places.private), *policy.devices])
        self._readable = self._writable + _as_folders(policy.readable)
        self._listable = self._readable + _as_folders(policy.listable)
        self._secret = _as_folders(policy.secret)

    def handlers(self) -> dict[str, Callable[..., None]]:
        return {
            "open": lambda call, path, flags, *_: self._open(call, HERE, path, flags),
            "openat": lambda call, folder, path, flags, *_: self._open(call, folder, path, flags),
            "execve": lambda call, path, *_: self._pass_on(call, HERE, _path(call, path), os.O_RDONLY),
            "mkdir": lambda call, path, *_: self._make_folder(call, HERE, path),
            "mkdirat": lambda call, folder, path, *_: self._make_folder(call, folder, path),
            "unlink": lambda call, path, *_: self._unlink(call, HERE, path),
            "unlinkat": lambda call, folder, path, *_: self._unlink(call, folder, path),
            "link": lambda call, old, new, *_: self._link(call, old, new),
            "linkat": lambda call, _, old, __, new, *___: self._link(call, old, new),
        }

    def _open(self, call: Call, folder: int, address: int, flags: int) -> None:
        path = _path(call, address)
        if shared := _SHARED_MEMORY.fullmatch(path):
            call.give(os.open(shared[1], flags & _PASSED_FLAGS, 0o600, dir_fd=self._shared), flags)
        elif flags & UNNAMED and path == "/tmp":
            # C's `tmpfile` takes no notice of TMPDIR.
            call.give(os.open(".", os.O_TMPFILE | os.O_RDWR, 0o600, dir_fd=self._shared), flags)
        elif (own := _PROCESS_FILE.fullmatch(path)) and (pid := self._member(call, own[1])):
            # CUDA gives its threads names.
            access = flags & os.O_ACCMODE if own[2].endswith("/comm") else os.O_RDONLY
            call.give(os.open(f"/proc/{pid}{own[2]}", access), flags)
        else:
            self._pass_on(call, folder, path, flags)

    def _member(self, call: Call, name: str) -> int | None:
        if not name.isdecimal():
            return call.process() if name == "self" else call.thread
        return int(name) if self._family.holds(int(name)) else None

    def _make_folder(self, call: Call, folder: int, address: int) -> None:
        self._pass_on(call, folder, _path(call, address), os.O_WRONLY | os.O_CREAT | os.O_EXCL)

    def _unlink(self, call: Call, folder: int, address: int) -> None:
        if shared := _SHARED_MEMORY.fullmatch(path := _path(call, address)):
            os.unlink(shared[1], dir_fd=self._shared)
            call.finish()
        else:
            self._pass_on(call, folder, path, os.O_WRONLY)

    def _link(self, call: Call, *addresses: int) -> None:
        old, new = (_SHARED_MEMORY.fullmatch(_path(call, address)) for address in addresses)
        if old and new:
            os.link(old[1], new[1], src_dir_fd=self._shared, dst_dir_fd=self._shared)
            call.finish()
        else:
            call.proceed()

    def _pass_on(self, call: Call, folder: int, path: str, flags: int) -> None:
        """Leave a call to Landlock. If the sandbox is watched, first record what that is about to refuse."""
        writes = bool(flags & (os.O_WRONLY | os.O_RDWR))
        granted = self._writable if writes else self._listable if flags & os.O_DIRECTORY else self._readable
        if self._is_watched and path and not (f"{path}/".startswith(granted) and ".." not in path):
            with suppress(OSError):
                place = os.path.realpath(call.seen_from_here(folder, path))
                if not f"{place}/".startswith(granted) and _would_work(place, flags):
                    self._record(*self._refusal(place, writes))
        call.proceed()

    def _refusal(self, place: str, writes: bool) -> tuple[Action, str]:
        if place.startswith(_GPU_DEVICES):
            return Action.GPU, ""
        if f"{place}/".startswith(self._secret):
            return Action.SECRET, place
        return Action.WRITE if writes else Action.READ, place


def _path(call: Call, address: int) -> str:
    """A path that the caller gave. If it cannot be read, the kernel will find out why."""
    with suppress(OSError):
        return call.text(address)
    return ""


def _would_work(place: str, flags: int) -> bool:
    """Whether a file could be opened outside the sandbox. If not, no option would help."""
    if flags & os.O_PATH:
        return False
    if os.path.exists(place):  # noqa: PTH110
        return not flags & os.O_EXCL
    return bool(flags & os.O_CREAT) and os.access(place.rpartition("/")[0] or "/", os.W_OK)


def _as_folders(paths: list[str]) -> tuple[str, ...]:
    return tuple(f"{path.rstrip('/')}/" for path in paths)
