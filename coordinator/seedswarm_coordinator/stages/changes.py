"""Finds what has changed in the run file or the objective since a stage began."""

from __future__ import annotations

from collections.abc import Callable, Coroutine

from seedswarm.core.chain.genesis import Contents, Genesis, Proposal
from seedswarm.core.decoders import create_decoder
from seedswarm.objectives.compare import Survey
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.stored_chain import StoredChain, stored_profile
from seedswarm.upgrade import program_edits
from seedswarm_coordinator import status
from seedswarm_coordinator.folder import stored_run
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.stages import edits

Surveyor = Callable[[Proposal], Coroutine[None, None, Survey]]
"""Builds an objective from the owner's files as they are now."""


def contradictions(run: RunFile, stage: Genesis) -> list[str]:
    """What a run file says that a stage's nodes would not follow. Defaults may have changed since, so do not count."""
    mine = run.genesis(stage.contents.description)
    if unseen_by_nodes(stage, mine):
        return []
    return edits.between_stages(stage.contents, mine.contents, run.strategy_keys)


async def compare(
    store: HubStore, generation: int, run: RunFile, surveyor: Surveyor
) -> tuple[list[str], Survey]:
    """List every key and file that differs from the stage that a generation is in."""
    stage = StoredChain(store).stage_at(generation).contents
    survey = await surveyor(as_later_stage(store, run, stage))
    files = survey.differences(stage.description, stored_profile(store))
    keys = edits.between(stored_run(store), run, stage.description, survey.description)
    return [*keys, *as_changes(files)], survey


def as_later_stage(store: HubStore, run: RunFile, before: Contents) -> Proposal:
    """The proposal from which the objective is built for the stage that follows `before`."""
    digests = {} if program_edits.edits(store, run.local) else before.description.digests
    keys = {key: value for key, value in run.proposal.keys.items() if key not in before.description.local}
    residuals = before.description.residuals
    known = {
        "digests_before": digests,
        "residuals_before": None if residuals and keys != before.keys else residuals,
        "scaling_before": stored_profile(store).scaling_of(before.description),
    }
    return run.proposal.model_copy(update={"amended": True, **known})


def as_changes(files: dict[str, str]) -> list[str]:
    return [f"{text} changed" for text in files.values()]


def unseen_by_nodes(old: Genesis, new: Genesis) -> bool:
    """Whether a node that holds the `old` settings builds the same objective, and decodes the `new` steps."""
    one, other = create_decoder(old), create_decoder(new)
    fields = {"seed", "use", "keys", "start"}
    return (
        old.contents.model_dump(include=fields) == new.contents.model_dump(include=fields)
        and one.description.residuals == other.description.residuals
        and one.essentials() == other.essentials()
        and other.max_step_bytes <= one.max_step_bytes
    )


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


def edited(store: HubStore, run: RunFile) -> list[str]:
    """List each key that differs from the run file that was last served."""
    if not (stage := store.stage()):
        return []
    # A fork from an earlier stage may have been left with the latest run file.
    keys = edits.between(stored_run(store), run, stage.contents.description) or contradictions(run, stage)
    return keys + program_edits.edits(store, run.local)


def once(surveyor: Surveyor) -> Surveyor:
    """Make a surveyor build each proposal only once."""
    found: dict[str, Survey] = {}

    async def survey(proposal: Proposal) -> Survey:
        if (name := proposal.model_dump_json()) not in found:
            found[name] = await surveyor(proposal)
        return found[name]

    return survey
