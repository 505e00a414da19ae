"""The processes in a sandbox: all below the warden, which adopts each one whose parent ends."""

from __future__ import annotations

import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

assert sys.platform == "linux"

# The lines of /proc that give a process's memory: quickly, or with what forks share divided among them.
_RESIDENT = "status", (b"RssAnon", b"RssShmem", b"VmSwap")
_PROPORTIONAL = "smaps_rollup", (b"Pss_Anon", b"Pss_Shmem", b"SwapPss")


class Family:
    def __init__(self) -> None:
        self._warden = os.getpid()
        self._known: dict[tuple[str, int], bool] = {}
        """Whether each process is a member. Its folder's inode tells it from an earlier one with its id."""

    def holds(self, pid: int) -> bool:
        """Whether a process or a thread is in the sandbox. Raises OSError if it, or an ancestor, has just ended."""
        while pid > 1:
            if (
                pid := int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
            ) == self._warden:
                return True
        return False

    def members(self) -> list[int]:
        known = {}
        with os.scandir("/proc") as entries:
            for key in [(entry.name, entry.inode()) for entry in entries if entry.name.isdecimal()]:
                with suppress(OSError):
                    known[key] = self._known[key] if key in self._known else self.holds(int(key[0]))
        self._known = known
        return [int(name) for (name, _), is_member in known.items() if is_member]

    def has_group(self, group: int) -> bool:
        """Whether a process group is the sandbox's. None is shared, since the code began a session of its own."""
        with suppress(OSError):
            return self.holds(group)
        with suppress(ProcessLookupError):
            os.killpg(group, 0)
            return group in map(_group_of, self.members())
        return False

    def kill(self) -> None:
        """Kill every member, and wait until none is left. A group goes at once, so that none escapes by forking."""
        while True:
            for pid in self.members():
                with suppress(ProcessLookupError):
                    if (group := _group_of(pid)) and group != os.getpgrp():
                        os.killpg(group, signal.SIGKILL)
                    os.kill(pid, signal.SIGKILL)
            try:
                while os.waitpid(-1, os.WNOHANG)[0]:
                    pass
            except ChildProcessError:
                return


def tasks_of(members: list[int]) -> int:
    return sum(_total(pid, "status", (b"Threads",)) for pid in members)


def takes_more_memory(members: list[int], limit: int) -> bool:
    return all(
        1024 * sum(_total(pid, *lines) for pid in members) > limit for lines in (_RESIDENT, _PROPORTIONAL)
    )


def unlisted_files(members: list[int]) -> Iterator[int]:
    """The sizes of the files that some processes hold open, and that no folder lists."""
    seen = set()
    for pid in members:
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
            for entry in entries:
                with suppress(OSError):
                    found = entry.stat()
                    if stat.S_ISREG(found.st_mode) and not found.st_nlink and found[1:3] not in seen:
                        seen.add(found[1:3])
                        yield 512 * found.st_blocks


def _group_of(pid: int) -> int:
    with suppress(ProcessLookupError):
        return os.getpgid(pid)
    return 0


def _total(pid: int, file: str, names: tuple[bytes, ...]) -> int:
    """The sum of some lines in one of a process's files. Once its first thread has ended, only another's has them."""
    with suppress(OSError), os.scandir(f"/proc/{pid}/task") as threads:
        for thread in threads:
            with suppress(OSError):
                lines = (line.partition(b":") for line in Path(thread.path, file).read_bytes().splitlines())
                if values := [int(rest.split()[0]) for name, _, rest in lines if name in names]:
                    return sum(values)
    return 0
