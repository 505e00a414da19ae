"""Builds the objective of a stored stage so that unchanged files give the digests that an earlier release found.

`known` holds the stage's digests, and is empty for a new run.
"""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import UserError
from seedswarm.objectives.code import Code, read_source
from seedswarm.objectives.compare import ACTIONS, MODEL_FILES
from seedswarm.objectives.data.examples import Columns, Found
from seedswarm.objectives.local import Named
from seedswarm.upgrade import language_models
from seedswarm.util.files import digest_path

log = logging.getLogger("seedswarm")


def keys_as_stored(proposal: Proposal, known: Mapping[str, str]) -> Proposal:
    """Drop a table's key `legacy`, which release 0.3.0 had. The stage's digest says how its table was read."""
    if not (known and proposal.use in ("classify", "regress")):
        return proposal
    keys = {key: value for key, value in proposal.keys.items() if key != "legacy"}
    return proposal.model_copy(update={"keys": keys})


def make_as_stored(use: str, known: Mapping[str, str], factory: Any, keys: dict[str, Any]) -> Any:
    """Call an objective's class with its keys."""
    if known and use == "command" and MODEL_FILES not in known and "files" not in keys:
        return _with_source_digest(factory(**keys), keys.get("source"))
    if "data" in known and use in ("classify", "regress") and "target" in keys:
        return _with_stored_start(known.get("start"), _with_stored_table(known["data"], factory, keys))
    if known and use == "causal_lm" and language_models.STOP_TOKENS not in known:
        return language_models.with_stored_start(language_models.as_in_030(factory, keys))
    if "frozen weights" in known:
        return language_models.with_stored_start(factory(**keys))
    if known and use == "gym" and ACTIONS not in known:
        from seedswarm.upgrade.policies import Gym030  # Gymnasium is slow to import.

        return Gym030(**keys)
    return factory(**keys)


def code_digest_as_stored(known: Mapping[str, str], part: str, code: Code, name: str) -> str:
    """Digest a user's code. Up to release 0.3.0, a `register` file's digest was that of its bytes alone."""
    if part in known:
        earlier = digest_path(code.path) if part == "register" else _as_stated(code).digest(name)
        if earlier == known[part]:
            return earlier
    return code.digest(name)


def _as_stated(code: Code) -> Code:
    """Up to release 0.3.0, only `import` statements made a module a part of the code."""
    stated = {file: text for file, text in code.sources.items() if file not in code.named_in_strings}
    return replace(code, sources=stated)


def _with_source_digest(command: Any, source: Named | None) -> Any:
    """Up to release 0.3.0, a program's only digest was that of its `source`."""
    digests, fingerprints = {}, {}
    if source:
        digests["source"] = hashlib.sha256(read_source(source.path())).hexdigest()
        if source.text.endswith(".py"):
            fingerprints[digests["source"]] = _as_stated(Code.read(source.path())).fingerprints("")
    command.digests, command.fingerprints = digests.copy, fingerprints.copy
    return command


def _with_stored_table(digest: str, factory: Any, keys: dict[str, Any]) -> Any:
    """Read a table as today, unless only an earlier release's way gives the stage's data."""
    try:
        today = factory(**keys)
    except UserError as refusal:
        if earlier := _read_earlier(digest, factory, keys, f"refuse it: {refusal}"):
            return earlier
        raise
    if today.digests()["data"] == digest:
        return today
    return _read_earlier(digest, factory, keys, "find other values in it") or today


def _with_stored_start(digest: str | None, network: Any) -> Any:
    """Up to release 0.3.0, the names in a `start` had to have the table's own capitals."""
    today = network.imported

    def imported(path: Path) -> Floats:
        earlier = today(path, ignores_case=False)
        return earlier if Space(earlier.astype(np.float32)).digests()["start"] == digest else today(path)

    network.imported = imported
    return network


def _read_earlier(digest: str, factory: Any, keys: dict[str, Any], fate: str) -> Any:
    for name in ("Reader030", "Reader010"):
        variant = type(factory.__name__, (factory,), {"read_table": staticmethod(partial(_read, name))})
        with suppress(UserError):
            earlier = variant(**keys)
            if earlier.digests()["data"] == digest:
                log.warning("This run reads its table as an earlier release did. A new run would %s", fate)
                return earlier
    return None


def _read(reader: str, path: Path, wanted: Columns, numeric: bool) -> Found:
    from seedswarm.upgrade import tables  # It needs pandas.

    return getattr(tables, reader)(path, wanted, numeric).read()
