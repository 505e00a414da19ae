"""Measures a real local swarm between two generations, so that start-up is no part of the figures."""

import asyncio
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.folder import RunFolder
from seedswarm_harness.real_swarm import LocalSwarm
from seedswarm_harness.scenario import Scenario


@dataclass(frozen=True)
class PerGeneration:
    seconds: float
    bytes: dict[str, float]
    bytes_down: dict[str, float]
    evaluations: dict[str, float]
    busy_seconds: dict[str, float]


def measure(text: str, scenario: Scenario, warm_up: int, generations: int) -> PerGeneration:
    run = RunFile.parse(f"{text}\nstop = {{ generations = {warm_up + generations + 1} }}")
    marks: dict[int, PerGeneration] = {}

    async def play(folder: RunFolder) -> None:
        swarm = LocalSwarm(run, scenario, folder)
        members = swarm.server.core.roster.members

        def mark(round: Round, _: list[Floats]) -> None:
            marks[round.generation] = PerGeneration(
                time.monotonic(),
                {name: proxy.bytes_up + proxy.bytes_down for name, proxy in swarm.proxies.items()},
                {name: proxy.bytes_down for name, proxy in swarm.proxies.items()},
                {member.name: member.evaluations for member in members.values()},
                {member.name: member.seconds for member in members.values()},
            )

        swarm.server.core.observers.append(mark)
        await swarm.run()

    with tempfile.TemporaryDirectory() as path, RunFolder.claim(Path(path)) as folder:
        asyncio.run(play(folder))
    first, last = marks[warm_up], marks[warm_up + generations]

    def mean(before: dict[str, float], after: dict[str, float]) -> dict[str, float]:
        return {name: (after[name] - before.get(name, 0)) / generations for name in after}

    return PerGeneration(
        (last.seconds - first.seconds) / generations,
        mean(first.bytes, last.bytes),
        mean(first.bytes_down, last.bytes_down),
        mean(first.evaluations, last.evaluations),
        mean(first.busy_seconds, last.busy_seconds),
    )
