"""Rolls a node's chain back, or keeps the proof of a conflict, as `recovery` decides."""

from __future__ import annotations

import json
import logging
from pathlib import Path

from seedswarm.core.chain.lineage import Lineage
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
        aside = store.keep_aside(folder, lineage.epoch)
        log.warning(
            f"the run was restored from generation {kept:,} while this node held {generation:,}; "
            f"it rolls back, and keeps its old chain in {aside}"
        )
    with store.transaction():
        store.cut(kept)
        store.set_notes(lineage=lineage.data.hex())
    return kept < generation


def give_way(store: Store, generation: int, folder: Path | None) -> bool:
    """Drop a chain that the coordinator has refused, if a restore chose another. Returns whether it did.

    Nothing says where the two histories part, so the other is fetched from the start.
    """
    lineage = stored_lineage(store)
    if not recovery.was_overruled(lineage, generation):
        return False
    if folder:
        aside = store.keep_aside(folder, lineage.epoch)
        log.warning(
            f"the run was restored from another history than this node's {generation:,} generations; "
            f"it fetches that one, and keeps its old chain in {aside}"
        )
    with store.transaction():
        store.cut(0)
    return True


def keep_evidence(folder: Path, run: bytes, conflict: ConflictError) -> str:
    """Write the proof of a conflict down. Returns what to tell the volunteer."""
    with replacing(folder / EVIDENCE_FILE) as file:
        file.write(json.dumps({"format": 1, "run": run.hex(), **conflict.evidence}, indent=2).encode())
    return (
        f"{conflict}; the proof is in {folder / EVIDENCE_FILE}. Keep this folder, and ask the owner to run "
        "`seedswarm restore`"
    )
