"""What a node does when its chain is not the coordinator's: offer it, roll it back, or keep the proof."""

from __future__ import annotations

import json
import logging
import sqlite3
from contextlib import closing

from seedswarm.chain.genesis import Genesis
from seedswarm.chain.lineage import Lineage
from seedswarm.chain.signing import verifies
from seedswarm.errors import UserError
from seedswarm.history.archive import stored_lineage
from seedswarm.util.files import replacing
from seedswarm_node.folder import NodeFolder
from seedswarm_node.protocol import DivergedError

log = logging.getLogger("seedswarm")

EVIDENCE_FILE = "evidence.json"


def is_ahead(folder: NodeFolder, genesis: Genesis, lineage: Lineage, generation: int) -> bool:
    return (stored_lineage(folder.store).epoch, folder.store.tip(genesis)[0]) > (lineage.epoch, generation)


def align(folder: NodeFolder, lineage: Lineage) -> bool:
    """Take on a later restore. Returns whether that left some of this copy behind, which is then set aside."""
    own, genesis = stored_lineage(folder.store), folder.store.genesis()
    if lineage.epoch == own.epoch and lineage != own:
        raise _evidence(folder, {"lineages": [own.data.hex(), lineage.data.hex()]})
    if lineage.epoch <= own.epoch or genesis is None:
        return False
    before, shared = folder.store.tip(genesis)[0], own.shared(lineage)
    aside = folder.path / f"before-restore-{lineage.epoch}.db"
    if before > shared:
        with closing(sqlite3.connect(aside)) as copy:
            folder.store.db.backup(copy)
    with folder.store.transaction():
        folder.store.cut(int(min(before, shared)))
        folder.store.set_notes(lineage=lineage.data.hex())
    if before > shared:
        log.warning(
            "the run was restored from generation %s while this node held %s; "
            "it rolls back, and keeps its old chain in %s",
            *(f"{shared:,}", f"{before:,}", aside),
        )
    return before > shared


def keep_evidence(folder: NodeFolder, error: DivergedError) -> UserError:
    """If the run's key has signed both histories, write that down. Returns the error to stop with."""
    theirs, mine, lineage = error.theirs, folder.store.last(), stored_lineage(folder.store)
    statement = lineage.head_statement(theirs.generation, theirs.head)
    if not mine or mine.generation != theirs.generation or mine.head == theirs.head:
        return error
    if not verifies(folder.run, theirs.signature, statement):
        return error
    heads = [{"head": signed.head.hex(), "signature": signed.signature.hex()} for signed in (mine, theirs)]
    return _evidence(
        folder, {"epoch": lineage.epoch_at(mine.generation), "generation": mine.generation, "heads": heads}
    )


def _evidence(folder: NodeFolder, facts: dict[str, object]) -> UserError:
    with replacing(folder.path / EVIDENCE_FILE) as file:
        file.write(json.dumps({"format": 1, "run": folder.run.hex(), **facts}, indent=2).encode())
    return UserError(
        "the run's key has signed two different histories in one epoch, so this node stops; "
        f"the proof is in {folder.path / EVIDENCE_FILE}. Tell the owner, and keep this folder"
    )
