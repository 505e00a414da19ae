"""Kills a process and all that it started. Run as a script, it does so to its parent's children once that has ended.

Each line of the script's input lists the ids of the children that are running. The input closes however the parent
ends.
"""

import os
import signal
import sys
from contextlib import suppress


def kill(pid: int) -> None:
    """Kill a process that leads its own group, and all that it started. It may be this one, or dead."""
    import psutil  # Only now, so that a reaper that waits stays small.

    family = [pid]
    # A sandbox hides other processes, and ends these itself.
    with suppress(psutil.Error, OSError):
        family += [child.pid for child in psutil.Process(pid).children(recursive=True)]
    for member in sorted(family, key=lambda member: member == os.getpid()):
        if sys.platform != "win32":
            # A group that it leads also holds those whose parent has gone.
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(member, signal.SIGKILL)
        with suppress(psutil.Error, OSError):
            psutil.Process(member).kill()


def main() -> None:
    running: list[str] = []
    for line in sys.stdin:
        # The parent may have been killed half way through a line.
        if line.endswith("\n"):
            running = line.split()
    for pid in running:
        kill(int(pid))


if __name__ == "__main__":
    main()
