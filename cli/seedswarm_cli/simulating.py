"""`seedswarm simulate`."""

from __future__ import annotations

import asyncio
import sys
import tempfile
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path

from seedswarm.errors import UserError
from seedswarm.runfile import RunFile, Stop
from seedswarm_cli import serving, summaries, terminal
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.status import Summary
from seedswarm_harness.local import LocalSwarm
from seedswarm_harness.scenario import Scenario

DEFAULT_NODES = 4


def choose(nodes: int | None, link: str | None, liars: list[str], scenario: Path | None) -> Scenario:
    if scenario is None:
        return Scenario.simple(DEFAULT_NODES if nodes is None else nodes, link or "perfect", tuple(liars))
    if nodes is not None or link or liars:
        raise UserError("--scenario describes the nodes, so leave out --nodes, --link and --liars")
    return Scenario.read(scenario)


def simulate(run_path: Path, scenario: Scenario, virtual: bool, path: Path | None, as_json: bool) -> None:
    run = RunFile.read(run_path)
    if run.stop == Stop() and path is None:
        raise UserError(
            f"{run_path} has no [stop], so this would never give a result; add one, or keep the run with --dir"
        )
    farewell = "stopped; the same command resumes the run" if path else "stopped"
    # What an objective prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        summary = terminal.run((_virtual if virtual else _real)(run, scenario, path), farewell)
    summaries.show(summary, as_json)


async def _real(run: RunFile, scenario: Scenario, path: Path | None) -> Summary:
    with (
        nullcontext(path) if path else tempfile.TemporaryDirectory(prefix="seedswarm-") as place,
        RunFolder.claim(Path(place), run) as folder,
        terminal.Display().showing() as display,
    ):
        swarm = LocalSwarm(run, scenario, folder)
        display.read = partial(serving.reading, run, swarm.server.core)
        return await swarm.run()


async def _virtual(run: RunFile, scenario: Scenario, path: Path | None) -> Summary:
    from seedswarm_harness.virtual.swarm import VirtualSwarm  # numba, which a real coordinator does without.

    with (
        RunFolder.claim(path, run) if path else nullcontext() as folder,
        terminal.Display().showing() as display,
    ):
        swarm = VirtualSwarm(run, scenario, folder)
        display.read = partial(serving.reading, run, swarm.coordinator.core)
        while not swarm.run(until=swarm.clock.now + 0.1):
            await asyncio.sleep(0)  # A signal takes effect here.
        return swarm.result()
