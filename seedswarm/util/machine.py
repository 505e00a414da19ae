"""This machine: its name, and the cores, devices and open files that this process may use."""

from __future__ import annotations

import math
import os
import platform
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

from seedswarm.core.limits import MAX_OPEN_FILES

# Where Linux lists this process's control groups, and where it shows their limits.
OWN_GROUPS, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
# PyTorch devices, with commas between them. Only this machine's environment may name them.
DEVICE_VARIABLE = "SEEDSWARM_DEVICE"


def without_host_name(text: str) -> str:
    name = re.escape(platform.node().partition(".")[0] or "localhost")
    return re.sub(rf"(?<![\w-]){name}(\.[\w-]+)*(?![\w-])", "(host)", text, flags=re.IGNORECASE)


def devices() -> tuple[str, ...]:
    return tuple(os.environ.get(DEVICE_VARIABLE, "").replace(",", " ").split())


def any_gpu(names: Iterable[str]) -> bool:
    """Whether any of some PyTorch devices is more than the CPU."""
    return any(not name.startswith("cpu") for name in names)


def cores() -> int:
    """The cores that this process may run on and has the time for, unless NUMBA_NUM_THREADS gives a number."""
    given = os.environ.get("NUMBA_NUM_THREADS", "")
    return max(1, int(given)) if given.isdecimal() else _allowed_cores()


@cache
def _allowed_cores() -> int:
    if sys.platform == "linux":
        return within_quota(len(os.sched_getaffinity(0)))
    return os.cpu_count() or 1


def within_quota(cores: int) -> int:
    """So many cores, or fewer if this process's container, service or batch job has a smaller quota of time."""
    for group in control_groups("cpu"):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            with suppress(OSError, ValueError):
                quota, period = (int(word) for name in names for word in (group / name).read_text().split())
                cores = min(cores, math.ceil(quota / period)) if quota > 0 else cores
    return cores


def control_groups(controller: str) -> Iterator[Path]:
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
