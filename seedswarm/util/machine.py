"""What this process has and may use of its machine: memory, cores and open files."""

from __future__ import annotations

import ctypes
import math
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from seedswarm.limits import MAX_OPEN_FILES

# Where Linux lists this process's control groups, and where it shows their limits.
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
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
    for group in _groups("memory"):
        for limit, used, caches in _MEMORY_NAMES:
            # A group without a limit lacks the file, or has "max" in it.
            with suppress(OSError, ValueError):
                room = int((group / limit).read_text()) - int((group / used).read_text())
                counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
                free = min(free, max(0, room + sum(int(counts.get(name, 0)) for name in caches)))
    return free


def within_quota(cores: int) -> int:
    """So many cores, or fewer if this process's container, service or batch job has a smaller quota of time."""
    for group in _groups("cpu"):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def _groups(controller: str) -> Iterator[Path]:
    """The folders of this process's control group and those above it. A container sees its own at the top."""
    with suppress(OSError):
        for line in os.fsdecode(OWN_GROUPS.read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                group = PurePosixPath(path.lstrip("/"))
                top = GROUPS / controller if controllers else GROUPS
                yield from (top / part for part in (group, *group.parents))


def raise_file_limit() -> float:
    """Let this process open as many files as the system allows, and return how many that is."""
    if sys.platform == "win32":
        return math.inf
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return math.inf
    wanted = MAX_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, MAX_OPEN_FILES)
    while wanted > soft:
        # macOS says that there is no hard limit, and then refuses more than a number of its own.
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
        wanted -= 1024
    return soft
