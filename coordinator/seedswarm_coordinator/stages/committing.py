"""Stores a plan: the amendment, signed, or else the search's new settings."""

from __future__ import annotations

from seedswarm.core.chain import amendments
from seedswarm.core.chain.genesis import Genesis
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.archive import stored_lineage
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.ledger import Ledger
from seedswarm_coordinator.stages.planning import Plan


def carry_out(folder: RunFolder, run: RunFile, plan: Plan) -> None:
    """Store a plan, within the caller's transaction."""
    store = folder.store
    folder.store_run(run)
    store.set_notes(profile=plan.profile.pack().decode())
    genesis, before = StoredChain(store).genesis, store.amendments()
    if plan.amendment:
        ledger = Ledger(genesis, folder.key, stored_lineage(store), store.entries)
        store.append([ledger.commit(plan.amendment.record)])
        store.evaluations.forget_points()
        store.set_notes(tuned={}, converged="")
        if amendments.comparable_from(genesis, [*before, plan.amendment]) > plan.generation:
            store.set_notes(best=[], measured={}, residuals={}, repeats=None, noisy=False)
    else:
        tune(store, plan.genesis)
        marks = [[plan.generation, plan.summary]] if plan.changes else []
        store.set_notes(tunings=store.note("tunings", []) + marks)
    if plan.changes:
        store.add_events([f"a new stage begins: {plan.summary}"])


def tune(store: HubStore, settings: Genesis) -> None:
    """Give the current stage's search the strategy of other settings, which nodes need not know of."""
    first = max((each.generation for each in store.amendments()), default=0)
    store.set_notes(tuned={first: settings.contents.strategy})
