"""What `serve`, `fork` and `restore` do about a run file or an objective that has changed."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from seedswarm.chain.genesis import Proposal
from seedswarm.errors import UserError
from seedswarm.hub.store import HubStore
from seedswarm.objectives.compare import Survey
from seedswarm.runs import edits
from seedswarm.runs.runfile import RunFile
from seedswarm.runs.verify import StoredChain
from seedswarm_cli.output import terminal
from seedswarm_coordinator import amending, status, undigested_files
from seedswarm_coordinator.folder import RunFolder, stored_run
from seedswarm_coordinator.fork import fork as fork_run
from seedswarm_coordinator.remote_survey import OldAnchorError, RemoteSurveyor
from seedswarm_node.workers.survey import survey_here

ANCHOR_FOLDER = "anchor"


class Listening(NamedTuple):
    address: str
    advertise: list[str]


async def amend(folder: RunFolder, run: RunFile, remote: Listening | None) -> None:
    """Begin a new stage, if anything has changed. With `remote`, an anchor elsewhere builds the objective."""
    store, generation = folder.store, StoredChain(folder.store).generation
    if remote:
        plan = await _plan_remotely(folder, generation, run, remote)
    else:
        plan = await amending.plan(store, generation, run, partial(survey_here, run.local))
    with store.transaction():
        amending.carry_out(folder, run, plan)
    terminal.say(_described(plan) or "nothing has changed, so the run goes on as it was")
    if plan.amendment and len(store.amendment_data()) == 1:
        terminal.say("nodes of releases 0.1.0 and 0.2.0 must upgrade to follow it")
    if plan.needs_files:
        terminal.say(
            f"volunteers need the new files, which `{terminal.command('seedswarm', 'pack', run.path)}` packs"
        )
    if plan.is_refitted:
        terminal.say(
            "the weights stay, but the new data's scales, columns and classes are taken afresh, so the loss may "
            "jump. To keep the predictions instead, begin a new run from a .json export made with the earlier data"
        )
    if reason := ended(store, run):
        terminal.say(f"the run has {reason} already; change [stop] to go further")


def ended(store: HubStore, run: RunFile) -> str | None:
    """Why the run file's `[stop]` allows no further generation, if so."""
    done = status.summary(store, live=False)
    loss = store.note_at("outcome", done["generation"]).get("loss")
    met = None if loss is None else run.stop.met(loss)
    settled = run.stop.converged and done["converged"] and "converged"
    return met or settled or run.stop.spent(done["generation"], done["evaluations"], done["seconds"])


def needs_comparing(store: HubStore, run: RunFile) -> bool:
    """Whether to look for changes before serving. Otherwise the anchor does, unless the run is over by then."""
    stage = store.stage()
    has_files = stage and (run.local.objective or stage.contents.description.local)
    return bool(edited(store, run) or (has_files and ended(store, run)))


async def _plan_remotely(folder: RunFolder, generation: int, run: RunFile, at: Listening) -> amending.Plan:
    async with (remote := RemoteSurveyor(folder)).listening(folder.same_port(at.address)) as port:
        folder.store_addresses(at.address, port, at.advertise)
        line = terminal.command("seedswarm", "invite", folder.path, "--anchor")
        terminal.say(f"waiting for an anchor to build the objective from its own files; `{line}` invites one")
        try:
            return await amending.plan(folder.store, generation, run, remote.survey)
        except OldAnchorError:
            if plan := await amending.plan_unbuilt(folder.store, generation, run):
                return plan
            raise


def edited(store: HubStore, run: RunFile) -> list[str]:
    """List each key that differs from the run file that was last served."""
    if not (stage := store.stage()):
        return []
    # A fork from an earlier stage may have been left with the latest run file.
    keys = edits.between(stored_run(store), run, stage.contents.description) or amending.contradictions(
        run, stage
    )
    return keys + undigested_files.edits(store, run)


async def refuse_changes(store: HubStore, run: RunFile, builds_here: bool) -> None:
    """Raise UserError if the run file or the objective has changed, with all the changes and the way on."""
    changes, cause = edited(store, run), ""
    if builds_here:
        generation, survey = StoredChain(store).generation, _Once(run)
        try:
            changes = (await amending.compare(store, generation, run, survey))[0] or changes
            if changes:
                changes = (await amending.plan(store, generation, run, survey)).changes or changes
        except UserError as error:
            cause = str(error)
    if changes:
        way = (
            f"--amend would be refused: {cause}"
            if cause
            else "Add --amend to go on from the current parameters, or undo that"
        )
        raise UserError(f"the run has changed since it was last served: {'; '.join(changes)}. {way}")


async def serve_line(folder: RunFolder, run: RunFile, run_path: Path) -> str:
    """The command that takes a restored run on, or why none will."""
    words, chain = ["seedswarm", "serve", run_path, "--dir", folder.path], StoredChain(folder.store)
    generation = chain.generation
    try:
        await (survey := _Once(run))(
            amending.as_later_stage(folder.store, run, chain.stage_at(generation).contents)
        )
    except UserError as error:
        return _elsewhere(error, words)
    try:
        plan = await amending.plan(folder.store, generation, run, survey)
    except UserError as error:
        return f"It cannot be served with the objective as that now is: {error}"
    return f"Go on with:\n\n  {terminal.command(*words, *['--amend'] * bool(plan.changes))}"


def fork(path: Path, generation: int, target: Path, run_path: Path | None) -> None:
    with RunFolder.visit(path) as folder:
        store = folder.store
        run_path = run_path or _run_file(store)
        run = RunFile.read(run_path, store.note("name")) if run_path else stored_run(store)
        survey, failure, before = _Once(run), None, StoredChain(store).stage_at(generation).contents
        try:
            terminal.run(survey(amending.as_later_stage(store, run, before)), "stopped")
        except UserError as error:
            # A coordinator without an anchor of its own need not have the objective.
            if (path / ANCHOR_FOLDER).exists():
                raise
            failure = error
        plan = terminal.run(fork_run(folder, generation, target, run, None if failure else survey), "stopped")
    words = ["seedswarm", "serve", run_path or "YOUR_RUN_FILE", "--dir", target, *["--amend"] * (not plan)]
    print(f"{target} holds the first {generation:,} generations, under a new key, so it needs new invites.")
    if plan and plan.changes:
        print(f"There, {_described(plan)}.")
    print(_elsewhere(failure, words) if failure else f"Go on with:\n\n  {terminal.command(*words)}")


class _Once:
    """Builds each proposal only once."""

    def __init__(self, run: RunFile) -> None:
        self._local, self._found = run.local, dict[str, Survey]()

    async def __call__(self, proposal: Proposal) -> Survey:
        if (name := proposal.model_dump_json()) not in self._found:
            self._found[name] = await survey_here(self._local, proposal)
        return self._found[name]


def _elsewhere(error: UserError, words: Sequence[object]) -> str:
    line = terminal.command(*words, "--no-anchor")
    return f"The objective cannot be built here ({error}). With an anchor elsewhere, go on with:\n\n  {line}"


def _described(plan: amending.Plan) -> str:
    if not plan.changes:
        return ""
    first = plan.amendment.generation if plan.amendment else plan.generation
    return f"a new stage begins at generation {first:,}: {'; '.join(plan.changes)}"


def _run_file(store: HubStore) -> Path | None:
    """Where the run file was last read from. A folder of release 0.1.0 does not say, but it may be here."""
    if (stored := store.note("run_path")) and Path(stored).is_file():
        return Path(stored)
    for path in sorted(Path().glob("*.toml")):
        with suppress(UserError):
            if RunFile.read(path).text == store.note("run_file"):
                return path
    return None
