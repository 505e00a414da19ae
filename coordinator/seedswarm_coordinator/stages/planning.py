"""Works out how a run goes on from what has changed. Nothing is written."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass

from seedswarm.core.chain.amendments import MAX_CHANGES_BYTES, Amendment
from seedswarm.core.chain.genesis import Genesis, Proposal
from seedswarm.core.errors import UserError, printable
from seedswarm.core.history.outlines import lacking
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives.compare import ARGUMENTS, MODEL_FILES
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.stored_chain import StoredChain, stored_profile
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.stages import amendment_record, edits
from seedswarm_coordinator.stages.changes import (
    Surveyor,
    as_changes,
    as_later_stage,
    compare,
    edited,
    unseen_by_nodes,
)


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

    @property
    def summary(self) -> str:
        return _summary(self.changes)


async def plan(store: HubStore, generation: int, run: RunFile, surveyor: Surveyor) -> Plan:
    """Work out the next stage, or raise UserError."""
    chain, (changes, survey) = StoredChain(store), await compare(store, generation, run, surveyor)
    chain.check(generation, every_signature=False)
    old, profile = chain.stage_at(generation), stored_profile(store) | survey.profile
    files = survey.differences(old.contents.description, profile)
    # Code that has only other comments keeps its digest, and so stays the same objective.
    kept = {part: digest for part, digest in old.contents.description.digests.items() if part not in files}
    description = survey.description.model_copy(update={"digests": survey.description.digests | kept})
    new = run.genesis(description, as_later_stage(store, run, old.contents))
    is_quiet = not files and unseen_by_nodes(old, new)
    if any(first > generation for first, _ in store.stages()) or not (changes or is_quiet):
        changes = [*edits.between_stages(old.contents, new.contents), *as_changes(files)]
    was, use = (stage.contents.strategy["use"] for stage in (old, new))
    if was != use and not any(change.startswith("strategy.use ") for change in changes):
        changes.append(f"the strategy chosen was {was} and is now {use}")
    if is_quiet:
        return Plan(generation, changes, new, profile)
    amendment_record.check_parameters(old, new)
    if "start" in files:
        # It may only have followed a program's ranges, and those are listed.
        changes.remove(*as_changes({"start": files.pop("start")}))
    if lacking(old.contents.description, survey.description, profile.outlines):
        # The start or the bounds may follow from keys alone.
        with suppress(UserError):
            fields = old.contents.model_dump(include={"name", "seed", "use", "keys", "start"})
            local = dict.fromkeys(set(old.contents.description.local) - {old.contents.start}, "")
            earlier = Proposal(**fields | {"keys": fields["keys"] | local}, amended=True)
            profile |= Profile(outlines=(await surveyor(earlier)).profile.outlines)
    amendment = amendment_record.amendment(chain, generation, new, profile, _summary(changes))
    needs_files = not files.keys().isdisjoint(["code", MODEL_FILES, ARGUMENTS, *description.local])
    return Plan(generation, changes, amendment.genesis, profile, amendment, needs_files)


def _summary(changes: list[str]) -> str:
    return printable("; ".join(changes), MAX_CHANGES_BYTES)


async def refuse_changes(store: HubStore, run: RunFile, surveyor: Surveyor | None) -> None:
    """Raise UserError if the run file or the objective has changed, with all the changes and the way on."""
    changes = edited(store, run)
    way = "Add --amend to go on from the current parameters, or undo that"
    if surveyor:
        generation = StoredChain(store).generation
        try:
            changes = (await compare(store, generation, run, surveyor))[0] or changes
            if changes:
                changes = (await plan(store, generation, run, surveyor)).changes or changes
        except UserError as error:
            way = f"--amend would be refused: {error}"
    if changes:
        raise UserError(f"the run has changed since it was last served: {'; '.join(changes)}. {way}")
