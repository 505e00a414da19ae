"""Takes a run on under an edited run file or objective. `serve --amend` and `fork` both come here."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass

from seedswarm.chain import amendments
from seedswarm.chain.amendments import MAX_CHANGES_BYTES, Amendment
from seedswarm.chain.genesis import Contents, Genesis, Proposal
from seedswarm.errors import UserError, printable
from seedswarm.history.archive import stored_lineage
from seedswarm.hub.store import HubStore
from seedswarm.objectives.compare import Survey
from seedswarm.objectives.outlines import lacking
from seedswarm.objectives.profile import MODEL_FILES, Profile
from seedswarm.runs import edits
from seedswarm.runs.runfile import RunFile
from seedswarm.runs.verify import StoredChain, stored_profile
from seedswarm.search import strategies
from seedswarm_coordinator import continuity, undigested_files
from seedswarm_coordinator.folder import RunFolder, stored_run
from seedswarm_coordinator.ledger import Ledger

Surveyor = Callable[[Proposal], Awaitable[Survey]]
"""Builds an objective from the owner's files as they are now."""


@dataclass(frozen=True)
class Plan:
    """How a run goes on from a generation. Without an amendment, nodes need not know of the changes."""

    generation: int
    changes: list[str]
    genesis: Genesis
    """What the run file and the objective now give."""
    profile: Profile
    amendment: Amendment | None = None
    needs_files: bool = False
    """Whether volunteers' copies of the code or the data will no longer do."""
    is_refitted: bool = False
    """Whether the same weights now meet inputs that are scaled, and perhaps ordered, otherwise."""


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
    return [*keys, *_changed(files)], survey


def as_later_stage(store: HubStore, run: RunFile, before: Contents) -> Proposal:
    # Given the digests of a stage that has none of its program, the objective would again take none.
    digests = {} if undigested_files.edits(store, run) else before.description.digests
    return run.proposal.model_copy(update={"amended": True, "digests_before": digests})


def _changed(files: dict[str, str]) -> list[str]:
    return [f"{text} changed" for text in files.values()]


async def plan(
    store: HubStore, generation: int, run: RunFile, surveyor: Surveyor, widen: bool = False
) -> Plan:
    """Work out the next stage, or raise UserError. Nothing is written.

    With `widen`, the caller can still make room for longer steps in the first genesis.
    """
    chain, (changes, survey) = StoredChain(store), await compare(store, generation, run, surveyor)
    chain.check(generation, every_signature=False)
    old, profile = chain.stage_at(generation), stored_profile(store) | survey.profile
    files = survey.differences(old.contents.description, profile)
    # Code that has only other comments keeps its digest, and so stays the same objective.
    kept = {part: digest for part, digest in old.contents.description.digests.items() if part not in files}
    description = survey.description.model_copy(update={"digests": survey.description.digests | kept})
    new = run.genesis(description, as_later_stage(store, run, old.contents))
    is_quiet = not files and unseen_by_nodes(old, new, widen and old == chain.genesis)
    if any(first > generation for first, _ in store.stages()) or not (changes or is_quiet):
        changes = [*edits.between_stages(old.contents, new.contents), *_changed(files)]
    was, use = (stage.contents.strategy["use"] for stage in (old, new))
    if was != use and not any(change.startswith("strategy.use ") for change in changes):
        changes.append(f"the strategy chosen was {was} and is now {use}")
    if is_quiet:
        return Plan(generation, changes, new, profile)
    continuity.check_parameters(old, new)
    if "start" in files:
        # It may only have followed a program's ranges, and those are listed.
        changes.remove(*_changed({"start": files.pop("start")}))
    if lacking(old.contents.description, survey.description, profile.outlines):
        # The start or the bounds may follow from keys alone.
        with suppress(UserError):
            fields = old.contents.model_dump(include={"name", "seed", "use", "keys", "start"})
            local = dict.fromkeys(set(old.contents.description.local) - {old.contents.start}, "")
            earlier = Proposal(**fields | {"keys": fields["keys"] | local}, amended=True)
            profile |= Profile(outlines=(await surveyor(earlier)).profile.outlines)
    amendment = continuity.amendment(chain, generation, new, profile.outlines, _summary(changes))
    needs_files = not files.keys().isdisjoint(["code", MODEL_FILES, *description.local])
    is_refitted = continuity.is_refitted(old, new)
    return Plan(generation, changes, amendment.genesis, profile, amendment, needs_files, is_refitted)


async def plan_unbuilt(store: HubStore, generation: int, run: RunFile, widen: bool = False) -> Plan | None:
    """Work out the next stage where nothing can build the objective. None if that takes an amendment."""
    chain = StoredChain(store)
    stage = chain.stage_at(generation)

    async def unchanged(_: Proposal) -> Survey:
        return Survey(stage.contents.description)

    if unseen_by_nodes(stage, run.genesis(stage.contents.description), widen and stage == chain.genesis):
        return await plan(store, generation, run, unchanged, widen)
    return None


def unseen_by_nodes(old: Genesis, new: Genesis, widen: bool = False) -> bool:
    """Whether a node that holds the `old` settings builds the same objective, and decodes the `new` steps."""
    one, other, fields = (
        strategies.create_decoder(old),
        strategies.create_decoder(new),
        {"seed", "use", "keys", "start"},
    )
    return (
        old.contents.model_dump(include=fields) == new.contents.model_dump(include=fields)
        and one.essentials() == other.essentials()
        and (widen or other.max_step_bytes <= one.max_step_bytes)
    )


def carry_out(folder: RunFolder, run: RunFile, plan: Plan) -> None:
    """Store a plan, within the caller's transaction."""
    store = folder.store
    folder.store_run(run)
    store.set_notes(profile=plan.profile.pack().decode())
    genesis, before = StoredChain(store).genesis, store.amendments()
    if plan.amendment:
        store.append(
            [Ledger(genesis, folder.key, stored_lineage(store), store.entries).commit(plan.amendment.record)]
        )
        store.evaluations.forget_points()
        store.set_notes(tuned={}, converged="")
        if amendments.comparable_from(genesis, [*before, plan.amendment]) > plan.generation:
            store.set_notes(best=[], repeats=None, noisy=False)
    else:
        folder.tune(plan.genesis)
        marks = [[plan.generation, _summary(plan.changes)]] if plan.changes else []
        store.set_notes(tunings=store.note("tunings", []) + marks)
    if plan.changes:
        store.add_events([f"a new stage begins: {_summary(plan.changes)}"])


def _summary(changes: list[str]) -> str:
    return printable("; ".join(changes), MAX_CHANGES_BYTES)
