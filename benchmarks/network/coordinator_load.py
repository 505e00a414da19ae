"""The coordinator's time and memory with 2,000 real connections, and with a billion parameters.

The clients make their losses up. It needs Linux and two cores: one for the coordinator, and one for all else.
"""

import asyncio
import gc
import multiprocessing
import os
import resource
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import psutil

from benchmarks.shared import options
from benchmarks.shared.commands import Shell, wait_for
from benchmarks.shared.light_client import Light
from seedswarm.core.wire.invites import Invite
from seedswarm.storage.store import Store
from seedswarm.util import machine


@contextmanager
def coordinator(
    strategy: str, generations: int, *words: object
) -> Iterator[tuple[Shell, psutil.Process, list[Invite]]]:
    """A real `serve` on the first core; all else runs on the second."""
    first, second = sorted(os.sched_getaffinity(0))[:2]
    with Shell.temporary() as shell:
        shell.write(
            "run.toml",
            f'objective = {{ use = "sphere" }}\nstrategy = {{ use = "gradient", {strategy} }}\n'
            f"stop = {{ generations = {generations} }}",
        )
        os.sched_setaffinity(0, {first})
        server = shell.serve("--no-anchor", *words)
        os.sched_setaffinity(0, {second})
        try:
            yield (
                shell,
                psutil.Process(server.process.pid),
                [Invite.decode(text) for text in shell.invites(server)],
            )
        finally:
            os.sched_setaffinity(0, {first, second})


def crowd(invite: Invite, count: int, parameters: int, evaluation_seconds: float) -> None:
    async def all_at_once() -> None:
        await asyncio.gather(*(Light(invite, parameters, evaluation_seconds).work() for _ in range(count)))

    machine.raise_file_limit()
    gc.freeze()
    asyncio.run(all_at_once())


@contextmanager
def crowds(
    *groups: tuple[Invite, int], parameters: int = 1000, evaluation_seconds: float = 0
) -> Iterator[None]:
    spawn = partial(multiprocessing.get_context("spawn").Process, target=crowd)
    processes = [spawn(args=(*group, parameters, evaluation_seconds)) for group in groups]
    for process in processes:
        process.start()
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.join()


def megabytes(process: psutil.Process) -> str:
    return f"{process.memory_info().rss / 1e6:.0f} MB"


def generation(shell: Shell) -> int:
    with Store.existing(shell.folder / "run") as store:
        return last.generation if (last := store.last()) else 0


def connections(nodes: int, generations: int = 30) -> None:
    """A pair of probes for each node, and an objective that only waits 50 ms."""
    # The soft limit of macOS, which the coordinator inherits.
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    with coordinator(f"population = {2 * nodes}, unit = 1", 10**6, "--wait-for", nodes + 1) as (
        shell,
        server,
        (public, anchor),
    ):
        start = time.monotonic()
        with crowds((anchor, 1), *[(public, nodes // 4)] * 4, evaluation_seconds=0.05):
            wait_for(lambda: generation(shell), 400)
            print(
                f"{nodes:,} nodes joined at once and made a generation within {time.monotonic() - start:.0f} s"
            )
            wait_for(lambda: generation(shell) >= 25, 400)
            before = shell.status()
            wait_for(lambda: generation(shell) > before["generation"] + 1)
            first, start, cpu = generation(shell), time.monotonic(), sum(server.cpu_times()[:2])
            wait_for(lambda: generation(shell) >= first + generations, 400)
            seconds, cpu = time.monotonic() - start, sum(server.cpu_times()[:2]) - cpu
            after = shell.status()
            trusted = sum(node["online"] and node["state"] == "trusted" for node in after["nodes"])
            done = [
                (new["evaluations"] - old["evaluations"]) / (after["generation"] - before["generation"])
                for old, new in zip(before["nodes"], after["nodes"], strict=True)
            ]
            print(
                f"{seconds / generations:.2f} s a generation, and {cpu / generations:.2f} s of the coordinator's core"
            )
            working = sum(count >= 1 for count in done)
            print(
                f"{sum(done):,.0f} evaluations a generation; {working:,} nodes made at least one, on average"
            )
            print(f"{trusted:,} trusted and online; {megabytes(server)}")


def parameters() -> None:
    """Its memory after 500 generations, when the anchor claims a thousand parameters or a billion."""
    for count in (1000, 1_000_000_000):
        with (
            coordinator("population = 16", 10**6) as (shell, server, (_, anchor)),
            crowds((anchor, 1), parameters=count),
        ):
            wait_for(lambda: generation(shell) >= 500)
            print(f"{count:,} parameters: {megabytes(server)}")


PARTS = [connections, parameters]
OPTIONS = [options.count("--nodes", 2000, "How many connect.", least=4)]
