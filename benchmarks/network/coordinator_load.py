"""The coordinator with thousands of nodes, and its memory over a long run. Linux; it needs two cores."""

import asyncio
import gc
import multiprocessing
import os
import resource
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import psutil

from benchmarks.shared import parts
from benchmarks.shared.commands import Shell, wait_for
from benchmarks.shared.light_client import Light
from seedswarm.core.wire.invites import Invite
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.store import Store
from seedswarm.util import machine
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm


@contextmanager
def coordinator(
    strategy: str, generations: int, *words: object
) -> Iterator[tuple[Shell, psutil.Process, list[Invite]]]:
    """A real `serve` on the first core; all else runs on the second."""
    first, second = sorted(os.sched_getaffinity(0))[:2]
    with tempfile.TemporaryDirectory() as folder, Shell(Path(folder)) as shell:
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


def crowd(invite: Invite, count: int, parameters: int, evaluation_seconds: float, page: str) -> None:
    async def all_at_once() -> None:
        await asyncio.gather(
            *(Light(invite, parameters, evaluation_seconds, page).work() for _ in range(count))
        )

    machine.raise_file_limit()
    gc.freeze()
    asyncio.run(all_at_once())


@contextmanager
def crowds(
    *groups: tuple[Invite, int], parameters: int = 1000, evaluation_seconds: float = 0, page: str = ""
) -> Iterator[None]:
    spawn = partial(multiprocessing.get_context("spawn").Process, target=crowd)
    processes = [spawn(args=(*group, parameters, evaluation_seconds, page)) for group in groups]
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


def connections(nodes: int = 2000, generations: int = 30) -> None:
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


def virtual(nodes: int = 10_000, generations: int = 8) -> None:
    text = f"""
    objective = {{ use = "sphere", dimensions = 1000 }}
    strategy = {{ use = "gradient", population = {4 * nodes}, unit = 1 }}
    stop = {{ generations = {generations} }}
    """
    start = time.monotonic()
    swarm = VirtualSwarm(RunFile.parse(text), Scenario((Group(nodes=nodes, link="dsl"),), evaluation_ms=500))
    swarm.run()
    result = swarm.result()
    agreed = sum(
        node["digest"] == result["digest"] and node["state"] == "trusted" for node in result["nodes"]
    )
    print(f"{nodes:,} nodes: {result['seconds']:.0f} virtual s in {time.monotonic() - start:.0f} s")
    print(f"{agreed:,} ended trusted and on the anchor's digest")


def parameters() -> None:
    for count in (1000, 1_000_000_000):
        with (
            coordinator("population = 16", 10**6) as (shell, server, (_, anchor)),
            crowds((anchor, 1), parameters=count),
        ):
            wait_for(lambda: generation(shell) >= 500)
            print(f"{count:,} parameters: {megabytes(server)}")


def generations() -> None:
    with (
        coordinator("population = 4", 10**6) as (shell, server, (public, anchor)),
        crowds((anchor, 1), (public, 1)),
    ):
        for goal in (1000, 10_000, 50_000, 100_000):
            wait_for(lambda goal=goal: generation(shell) >= goal, 3000)
            print(f"{goal:,} generations: {megabytes(server)}", flush=True)


def reconnects() -> None:
    async def visit(nodes: list[Light], times: int) -> None:
        for _ in range(times):
            await asyncio.gather(*(node.work(stay=False) for node in nodes))

    async def visits(server: psutil.Process, public: Invite, anchor: Invite) -> None:
        await visit([Light(anchor)], 1)
        nodes, done = [Light(public) for _ in range(100)], 0
        for goal in (1000, 5000, 10_000):
            await visit(nodes, (goal - done) // len(nodes))
            print(f"{(done := goal):,} reconnects: {megabytes(server)}", flush=True)

    with coordinator("population = 4", 10**6) as (_, server, invites):
        asyncio.run(visits(server, *invites))


if __name__ == "__main__":
    parts.run(__doc__, connections, virtual, parameters, generations, reconnects)
