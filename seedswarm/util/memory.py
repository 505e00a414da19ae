"""The memory that a process holds, and what this one could still take."""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress

from seedswarm.util import tab
from seedswarm.util.machine import control_groups

if not tab.IN_TAB:
    import psutil

# A group's limit, its use, and the part of that which is cache, in versions 2 and 1 of control groups.
_MEMORY_NAMES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


def memory_of(pid: int) -> int:
    """The bytes that a process and its children share with no other or, where the system will not say, all theirs."""
    total = 0
    with suppress(psutil.Error):
        for process in (parent := psutil.Process(pid), *parent.children(recursive=True)):
            try:
                total += process.memory_full_info().uss
            except (psutil.Error, OSError):
                total += process.memory_info().rss
    return total


def own_memory() -> int:
    """The bytes that this process holds."""
    return tab.host().heapBytes() if tab.IN_TAB else psutil.Process().memory_info().rss


def release_memory() -> None:
    """Hand freed memory back to the system. Only glibc keeps it otherwise, and has this call."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def free_memory() -> int:
    """The bytes that this process could still take, within any limit of its container, service or batch job."""
    if tab.IN_TAB:
        return tab.host().memoryBytes - own_memory()
    free = psutil.virtual_memory().available
    for group in control_groups("memory"):
        for limit, used, caches in _MEMORY_NAMES:
            # A group without a limit lacks the file, or has "max" in it.
            with suppress(OSError, ValueError):
                room = int((group / limit).read_text()) - int((group / used).read_text())
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                free = min(free, max(0, room + sum(int(counts.get(name, 0)) for name in caches)))
    return free
