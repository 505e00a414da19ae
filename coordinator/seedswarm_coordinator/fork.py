"""A fork: a copy of a run's first steps under a new key, which is then amended like any run."""

from __future__ import annotations

from pathlib import Path

from seedswarm.chain import store
from seedswarm.chain.lineage import Lineage
from seedswarm.errors import UserError
from seedswarm.runs.runfile import RunFile
from seedswarm.runs.verify import StoredChain, stored_profile
from seedswarm.search import strategies
from seedswarm_coordinator import amending
from seedswarm_coordinator.folder import RunFolder, stored_run
from seedswarm_coordinator.ledger import Ledger


async def fork(
    source: RunFolder, generation: int, target: Path, run: RunFile, surveyor: amending.Surveyor | None
) -> amending.Plan | None:
    """Start a run in `target` with the steps of `source` up to `generation`, to go on under `run`.

    Without a surveyor it can make no amendment. If `run` needs one, it keeps the old settings and returns None.
    """
    if (target / store.FILE).exists():
        raise UserError(f"{target} already holds a run; choose another --dir")
    chain = StoredChain(source.store)
    chain.check(generation)
    stage = chain.stage_at(generation)
    found = await (
        amending.plan(source.store, generation, run, surveyor, widen=True)
        if surveyor
        else amending.plan_unbuilt(source.store, generation, run, widen=True)
    )
    plan = found or amending.Plan(generation, [], stage, stored_profile(source.store))
    genesis, longest = chain.genesis, strategies.create_decoder(plan.genesis).max_step_bytes
    # A new run may have a new genesis, so longer steps need no amendment, which nodes of 0.1.0 would refuse.
    if not plan.amendment and longest > strategies.create_decoder(stage).max_step_bytes:
        genesis = genesis.inheriting(longest)
    with RunFolder.claim(target) as folder, folder.store.transaction():
        ledger = Ledger(genesis, folder.key, Lineage(), folder.store.entries)
        tunings = [mark for mark in source.store.note("tunings", []) if mark[0] <= generation]
        folder.store.set_notes(genesis=genesis.data.decode(), tunings=tunings)
        folder.store.append(ledger.commit(entry.record) for entry in source.store.entries(0, generation))
        amending.carry_out(folder, run if found else stored_run(source.store), plan)
        folder.store.evaluations.copy_rounds(source.store.evaluations, generation - 1)
    return found
