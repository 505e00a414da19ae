"""A fork: a new run, with its own key, that begins with the first steps of another."""

from __future__ import annotations

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from seedswarm.chain import store
from seedswarm.chain.genesis import Genesis
from seedswarm.chain.lineage import Lineage
from seedswarm.chain.records import Record
from seedswarm.errors import UserError
from seedswarm.hub.output import Changes
from seedswarm.objectives.local import Local
from seedswarm.parameters.moves import Move
from seedswarm.runs.runfile import RunFile
from seedswarm.runs.verify import StoredChain
from seedswarm.search import strategies
from seedswarm_coordinator.closed_rounds import ClosedRound
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.ledger import Ledger


def fork(source: RunFolder, generation: int, target: Path, run: RunFile | None) -> None:
    """Start a run in `target` with the steps of `source` up to `generation`.

    With `run`, go on under its settings, provided that the steps so far mean the same under them.
    """
    chain = StoredChain(source.store)
    chain.check(generation)
    if (target / store.FILE).exists():
        raise UserError(f"{target} already holds a run; choose another --dir")
    before = RunFile.parse(source.store.note("run_file"), name=chain.genesis.contents.name)
    records = [entry.record for entry in source.store.entries(0, generation)]
    genesis = _rebased(chain.genesis, before, run, records) if run else chain.genesis
    run = run or replace(before, local=Local(**source.store.note("local")))
    with RunFolder.claim(target, run) as folder:
        ledger = Ledger(genesis, folder.key, Lineage(), folder.store.entries)
        folder.adopt(run)
        with folder.store.transaction():
            folder.store.set_notes(genesis=genesis.data.decode())
            folder.store.append(map(ledger.commit, records))
            for data in source.store.evaluations.rounds(0, generation - 1):
                folder.store.evaluations.save(Changes(rounds=[ClosedRound.unpack(data).row()]))


def _rebased(old: Genesis, before: RunFile, run: RunFile, records: list[Record]) -> Genesis:
    edits = run.edits(before, old.contents.description)
    for key, edit in edits.items():
        if key == "seed" or key.startswith("objective."):
            raise UserError(f"{edit}; a fork keeps its seed and its objective")
    genesis = run.genesis(old.contents.description)
    longest = max((len(record.step) for record in records), default=0)
    if longest > strategies.create_decoder(genesis).max_step_bytes:
        genesis = genesis.inheriting(longest)
    if records and not _same_moves(old, genesis, records):
        changes = "; ".join([edit for key, edit in edits.items() if key.startswith("strategy.")][:3])
        raise UserError(f"the steps so far would lead to other parameters under these settings: {changes}")
    return genesis


def _same_moves(old: Genesis, new: Genesis, records: list[Record]) -> bool:
    one, other = strategies.create_decoder(old), strategies.create_decoder(new)
    try:
        return one.rule == other.rule and all(
            _same(one.advance(r.step), other.advance(r.step)) for r in records
        )
    except ValueError:
        return False


def _same(one: Move | None, other: Move | None) -> bool:
    return all(map(np.array_equal, astuple(one), astuple(other))) if one and other else one is other
