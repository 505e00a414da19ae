"""What `serve`, `fork` and `restore` do about a run file or an objective that has changed."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from seedswarm.core.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_cli.output import terminal
from seedswarm_coordinator.folder import RunFolder, stored_run
from seedswarm_coordinator.stages import planning
from seedswarm_coordinator.stages.changes import Surveyor, as_later_stage, ended, once
from seedswarm_coordinator.stages.committing import carry_out
from seedswarm_coordinator.stages.fork import fork as fork_run
from seedswarm_coordinator.stages.remote_survey import RemoteSurveyor
from seedswarm_node.workers.survey import survey_here

ANCHOR_FOLDER = "anchor"


class Listening(NamedTuple):
    address: str
    advertise: list[str]


def surveyor(run: RunFile) -> Surveyor:
    """Builds the objective on this machine, in a worker."""
    return once(partial(survey_here, run.local))


async def amend(folder: RunFolder, run: RunFile, remote: Listening | None) -> None:
    """Begin a new stage, if anything has changed. With `remote`, an anchor elsewhere builds the objective."""
    store, generation = folder.store, StoredChain(folder.store).generation
    if remote:
        plan = await _plan_remotely(folder, generation, run, remote)
    else:
        plan = await planning.plan(store, generation, run, surveyor(run))
    with store.transaction():
        carry_out(folder, run, plan)
    terminal.say(_described(plan) or "nothing has changed, so the run goes on as it was")
    if plan.needs_files:
        terminal.say(
            f"volunteers need the new files, which `{terminal.command('seedswarm', 'pack', run.path)}` packs"
        )
    if reason := ended(store, run):
        terminal.say(f"the run has {reason} already; change [stop] to go further")


async def _plan_remotely(folder: RunFolder, generation: int, run: RunFile, at: Listening) -> planning.Plan:
    async with (remote := RemoteSurveyor(folder)).listening(folder.same_port(at.address)) as port:
        folder.store_addresses(at.address, port, at.advertise)
        line = terminal.command("seedswarm", "invite", folder.path, "--anchor")
        terminal.say(f"waiting for an anchor to build the objective from its own files; `{line}` invites one")
        return await planning.plan(folder.store, generation, run, remote.survey)


async def serve_line(folder: RunFolder, run: RunFile, run_path: Path) -> str:
    """The command that takes a restored run on, or why none will."""
    words = ["seedswarm", "serve", run_path, "--dir", folder.path]
    chain, survey = StoredChain(folder.store), surveyor(run)
    try:
        await survey(as_later_stage(folder.store, run, chain.stage_at(chain.generation).contents))
    except UserError as error:
        return _elsewhere(error, words)
    try:
        plan = await planning.plan(folder.store, chain.generation, run, survey)
    except UserError as error:
        return f"It cannot be served with the objective as that now is: {error}"
    if plan.changes:
        words.append("--amend")
    return f"Go on with:\n\n  {terminal.command(*words)}"


def fork(path: Path, generation: int, target: Path, run_path: Path | None) -> None:
    with RunFolder.visit(path) as folder:
        store = folder.store
        if not run_path and (last := store.note("run_path")) and Path(last).is_file():
            run_path = Path(last)
        run = RunFile.read(run_path, store.note("name")) if run_path else stored_run(store)
        survey, failure = surveyor(run), None
        before = StoredChain(store).stage_at(generation).contents
        try:
            terminal.run(survey(as_later_stage(store, run, before)), "stopped")
        except UserError as error:
            # A coordinator without an anchor of its own need not have the objective.
            if (path / ANCHOR_FOLDER).exists():
                raise
            failure = error
        plan = terminal.run(fork_run(folder, generation, target, run, None if failure else survey), "stopped")
    words = ["seedswarm", "serve", run_path or "YOUR_RUN_FILE", "--dir", target]
    if not plan:
        words.append("--amend")
    print(f"{target} holds the first {generation:,} generations, under a new key, so it needs new invites.")
    if plan and plan.changes:
        print(f"There, {_described(plan)}.")
    print(_elsewhere(failure, words) if failure else f"Go on with:\n\n  {terminal.command(*words)}")


def _elsewhere(error: UserError, words: Sequence[object]) -> str:
    line = terminal.command(*words, "--no-anchor")
    return f"The objective cannot be built here ({error}). With an anchor elsewhere, go on with:\n\n  {line}"


def _described(plan: planning.Plan) -> str:
    if not plan.changes:
        return ""
    first = plan.amendment.generation if plan.amendment else plan.generation
    return f"a new stage begins at generation {first:,}: {'; '.join(plan.changes)}"
