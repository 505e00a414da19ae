"""The memory that this process holds, and what it could still take."""

from __future__ import annotations

import ctypes
import sys
from contextlib import suppress

import psutil

from seedswarm.util.machine import control_groups

# A group's limit, its use, and the part of that which is cache, in versions 2 and 1 of control groups.
_MEMORY_NAMES = (
    ("memory.max", "memory.current", ("active_file", "inactive_file")),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", ("total_active_file", "total_inactive_file")),
)


def own_memory() -> int:
    """The bytes that this process shares with no other or, where the system will not say, all that it holds."""
    try:
        return psutil.Process().memory_full_info().uss
    except (psutil.Error, OSError):
        return psutil.Process().memory_info().rss


def release_memory() -> None:
    """Hand freed memory back to the system. Only glibc keeps it otherwise, and has this call."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def free_memory() -> int:
    """The bytes that this process could still take, within any limit of its container, service or batch job."""
    free = psutil.virtual_memory().available
    for group in control_groups("memory"):
        for limit, used, caches in _MEMORY_NAMES:
            # A group without a limit lacks the file, or has "max" in it.
            with suppress(OSError, ValueError):
                room = int((group / limit).read_text()) - int((group / used).read_text())
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                free = min(free, max(0, room + sum(int(counts.get(name, 0)) for name in caches)))
    return free
