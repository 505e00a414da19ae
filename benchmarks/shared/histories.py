"""Folders that already hold a long run, made without a swarm."""

from collections.abc import Iterable
from pathlib import Path

from seedswarm.core.chain import signing
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.chain.records import Record
from seedswarm.objectives.local import Local
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.ledger import Ledger
from seedswarm_node.folder import NodeFolder


def solve(path: Path, run: RunFile, generations: int) -> InProcessRun:
    """Leaves the run's folder at `path`."""
    solo = InProcessRun.of(run).run(run.stop.model_copy(update={"generations": generations}))
    write_run(path, run, solo.search.genesis, solo.records)
    return solo


def write_run(path: Path, run: RunFile, genesis: Genesis, records: Iterable[Record]) -> None:
    with RunFolder.claim(path) as folder:
        folder.adopt(run)
        with folder.store.transaction():
            folder.store.cut(0)
            folder.store.set_notes(genesis=genesis.data.decode())
            ledger = Ledger(genesis, folder.key, Lineage(), folder.store.entries)
            folder.store.append(map(ledger.commit, records))


def write_member(path: Path, run_path: Path, generations: int) -> None:
    """The folder of a node that has a ticket, and the run's first generations."""
    with RunFolder.visit(run_path) as run, NodeFolder.claim(path, run.run) as node:
        genesis = run.store.genesis()
        assert genesis is not None
        node.adopt(run.run, genesis, Local())
        with node.store.transaction():
            node.store.set_notes(ticket=run.key.sign(signing.ticket_statement(node.key.public)).hex())
            node.store.append(run.store.entries(0, generations))
