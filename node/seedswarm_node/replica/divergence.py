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
    kept = recovery.kept_after_restore(stored_lineage(store), generation, lineage)
    if kept is None:
        return False
    if kept < generation and folder:
        with closing(sqlite3.connect(aside := folder / f"before-restore-{lineage.epoch}.db")) as copy:
            store.db.backup(copy)
        log.warning(
            f"the run was restored from generation {kept:,} while this node held {generation:,}; "
            f"it rolls back, and keeps its old chain in {aside}"
        )
    with store.transaction():
        store.cut(kept)
        store.set_notes(lineage=lineage.data.hex())
    return kept < generation


def keep_evidence(folder: Path, run: bytes, conflict: ConflictError) -> UserError:
    """Write the proof of a conflict down. Returns the error to stop with."""
    with replacing(folder / EVIDENCE_FILE) as file:
        file.write(json.dumps({"format": 1, "run": run.hex(), **conflict.evidence}, indent=2).encode())
    return UserError(
        f"{conflict}; the proof is in {folder / EVIDENCE_FILE}. Tell the owner, and keep this folder"
    )
