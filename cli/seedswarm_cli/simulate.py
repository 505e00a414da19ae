"""`seedswarm simulate`: runs a whole swarm on this machine, in real or virtual time."""

from __future__ import annotations

import asyncio
import sys
from contextlib import ExitStack, closing, redirect_stdout
from functools import partial
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm.util import scratch
from seedswarm_cli import serve, watch
from seedswarm_cli.output import summaries, terminal
from seedswarm_coordinator.dashboard.hosting import Hosting
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.stages.changes import edited
from seedswarm_coordinator.status import Summary
from seedswarm_harness.real_swarm import LocalSwarm
from seedswarm_harness.scenario import Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm

DEFAULT_NODES = 4


def choose(nodes: int | None, link: str | None, liars: tuple[str, ...], scenario: Path | None) -> Scenario:
    if scenario is None:
        return Scenario.simple(DEFAULT_NODES if nodes is None else nodes, link or "perfect", liars)
    if nodes is not None or link or liars:
        raise UserError("--scenario describes the nodes, so leave out --nodes, --link and --liars")
    return Scenario.read(scenario)


def simulate(
    run_path: Path,
    scenario: Scenario,
    virtual: bool,
    path: Path | None,
    dashboard: str | None,
    as_json: bool,
    show_values: bool,
) -> None:
    run = RunFile.read(run_path)
    is_kept = path is not None
    farewell = "stopped; the same command resumes the run" if is_kept else "stopped"
    # What an objective prints must not end up in the JSON.
    with redirect_stdout(sys.stderr), ExitStack() as stack:
        # Without a folder, a virtual run stays in memory.
        if path is None and (dashboard or not virtual):
            path = stack.enter_context(closing(scratch.Folder())).path
        folder = stack.enter_context(RunFolder.claim(path)) if path else None
        if folder and folder.store.genesis():
            run = RunFile.read(run_path, folder.store.note("name"))
            if changes := edited(folder.store, run):
                raise UserError(
                    f"{'; '.join(changes)}; undo that, or choose another --dir, or go on with `seedswarm serve --amend`"
                )
        summary = terminal.run(
            _play(run, scenario, virtual, folder, dashboard, is_kept, show_values), farewell
        )
    summaries.show(summary, as_json)


async def _play(
    run: RunFile,
    scenario: Scenario,
    virtual: bool,
    folder: RunFolder | None,
    page: str | None,
    is_kept: bool,
    show_values: bool,
) -> Summary:
    """Run the swarm, and show its progress and any dashboard meanwhile.

    Reports take an anchor's time and bytes, so they are asked for only when there is a dashboard.
    """
    swarm: LocalSwarm | VirtualSwarm
    if folder and not virtual:
        swarm = LocalSwarm(run, scenario, folder)
        core = swarm.server.core
    else:
        swarm = VirtualSwarm(run, scenario, folder)
        core = swarm.coordinator.core
    core.must_end = not is_kept
    if page:
        core.reports.begin()
    with terminal.showing(partial(serve.reading, run, core)):
        async with watch.dashboard(
            folder.path if folder else Path(), page, hosting=Hosting(show_values=show_values)
        ):
            if isinstance(swarm, LocalSwarm):
                return await swarm.run()
            while not swarm.run(until=swarm.clock.now + 0.1):
                await asyncio.sleep(0)  # A signal takes effect here, and the dashboard is served.
            return swarm.result()
