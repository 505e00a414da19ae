"""A fork: a copy of a run's first steps under a new key, which is then amended like any run."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from seedswarm.core.chain.genesis import Genesis, Proposal
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.errors import UserError
from seedswarm.objectives.compare import Survey
from seedswarm.runs.runfile import RunFile
from seedswarm.storage import store
from seedswarm.storage.stored_chain import StoredChain, stored_profile
from seedswarm_coordinator.folder import RunFolder, stored_run
from seedswarm_coordinator.ledger import Ledger
from seedswarm_coordinator.stages import planning
from seedswarm_coordinator.stages.changes import Surveyor, unseen_by_nodes
from seedswarm_coordinator.stages.committing import carry_out


async def fork(
    source: RunFolder, generation: int, target: Path, run: RunFile, surveyor: Surveyor | None
) -> planning.Plan | None:
    """Start a run in `target` with the steps of `source` up to `generation`, to go on under `run`.

    Without a surveyor it can make no amendment. If `run` needs one, it keeps the old settings and returns None.
    """
    if (target / store.FILE).exists():
        raise UserError(f"{target} already holds a run; choose another --dir")
    chain = StoredChain(source.store)
    chain.check(generation)
    stage = chain.stage_at(generation)
    found = None
    if surveyor or unseen_by_nodes(stage, run.genesis(stage.contents.description)):
        found = await planning.plan(source.store, generation, run, surveyor or partial(_unchanged, stage))
    plan, genesis = found or planning.Plan(generation, [], stage, stored_profile(source.store)), chain.genesis
    with RunFolder.claim(target) as folder, folder.store.transaction():
        ledger = Ledger(genesis, folder.key, Lineage(), folder.store.entries)
        tunings = [mark for mark in source.store.note("tunings", []) if mark[0] <= generation]
        folder.store.set_notes(genesis=genesis.data.decode(), tunings=tunings, measured={})
        folder.store.append(ledger.commit(entry.record) for entry in source.store.entries(0, generation))
        carry_out(folder, run if found else stored_run(source.store), plan)
        folder.store.evaluations.copy_rounds(source.store.evaluations, generation - 1)
    return found


async def _unchanged(stage: Genesis, proposal: Proposal) -> Survey:
    return Survey(stage.contents.description)
