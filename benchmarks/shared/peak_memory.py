"""The peak memory of nodes with one worker each. It needs Linux, for /proc."""

import mmap
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import filterfalse
from pathlib import Path

import numpy as np
import psutil

from benchmarks.shared.commands import Command, is_reaper


def peak(status: str) -> int:
    """The kernel's record of the most that a process has had resident, so no short peak is missed."""
    return 1024 * int(status.split("VmHWM:")[1].split()[0])


def file_pages(pid: int) -> set[tuple[str, int]]:
    """The pages of files that a process has resident."""
    pages = set()
    with Path(f"/proc/{pid}/pagemap").open("rb") as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, _, offset, device, inode = line.split()[:5]
            if inode != "0":
                start, stop = (int(address, 16) // mmap.PAGESIZE for address in span.split("-"))
                entries = np.frombuffer(os.pread(pagemap.fileno(), 8 * (stop - start), 8 * start), np.uint64)
                # Bit 63 says present, and bit 61 that it is still the file's page and no private copy.
                places = np.flatnonzero(entries >> 61 == 0b101) + int(offset, 16) // mmap.PAGESIZE
                pages.update((f"{device} {inode}", place) for place in places.tolist())
    return pages


@dataclass
class Memory:
    node: int = 0
    worker: int = 0
    shared: int = 0

    @property
    def total(self) -> int:
        return self.node + self.worker - self.shared


def watch(command: Command, settled: Callable[[], bool], done: Callable[[], bool] = bool) -> list[Memory]:
    """The peaks of a command's nodes, until it ends or is `done`. Once `settled`, they map all that they will."""
    found: dict[int, Memory] = {}
    while command.process.poll() is None and not done():
        with suppress(psutil.Error, OSError, IndexError):
            for node in psutil.Process(command.process.pid).children():
                for worker in filterfalse(is_reaper, node.children()):
                    memory = found.setdefault(node.pid, Memory())
                    peaks = [peak(Path(f"/proc/{one.pid}/status").read_text()) for one in (node, worker)]
                    memory.node, memory.worker = peaks[0], max(memory.worker, peaks[1])
                    if not memory.shared and settled():
                        memory.shared = mmap.PAGESIZE * len(file_pages(node.pid) & file_pages(worker.pid))
        time.sleep(0.25)
    return list(found.values())
