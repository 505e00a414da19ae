"""Rolls a node's chain back, or keeps the proof of a conflict, as `recovery` decides."""

from __future__ import annotations

import json
import logging
import sqlite3
from contextlib import closing
from pathlib import Path

from seedswarm.core.chain.lineage import Lineage
from seedswarm.core.errors import UserError
from seedswarm.storage.archive import stored_lineage
from seedswarm.storage.store import Store
from seedswarm.util.files import replacing
from seedswarm_node import recovery
from seedswarm_node.recovery import ConflictError

log = logging.getLogger("seedswarm")

EVIDENCE_FILE = "evidence.json"


def follow_restore(store: Store, generation: int, lineage: Lineage, folder: Path | None) -> bool:
    """Take on a later restore, and return whether that rolled the chain back. The old one is kept in `folder`."""
    restore = recovery.restore_to_follow(stored_lineage(store), generation, lineage)
    if restore is None:
        return False
    if restore.rolls_back and folder:
        with closing(sqlite3.connect(aside := folder / f"before-restore-{lineage.epoch}.db")) as copy:
            store.db.backup(copy)
        log.warning(
            "the run was restored from generation %s while this node held %s; "
            "it rolls back, and keeps its old chain in %s",
            *(f"{restore.kept:,}", f"{restore.held:,}", aside),
        )
    with store.transaction():
        store.cut(restore.kept)
        store.set_notes(lineage=lineage.data.hex())
    return restore.rolls_back


def keep_evidence(folder: Path, run: bytes, conflict: ConflictError) -> UserError:
    """Write the proof of a conflict down. Returns the error to stop with."""
    with replacing(folder / EVIDENCE_FILE) as file:
        file.write(json.dumps({"format": 1, "run": run.hex(), **conflict.evidence}, indent=2).encode())
    return UserError(
        f"{conflict}; the proof is in {folder / EVIDENCE_FILE}. Tell the owner, and keep this folder"
    )
