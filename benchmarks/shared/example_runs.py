"""Runs an example's run file in this process, with some keys changed."""

from __future__ import annotations

import json
import tomllib
from dataclasses import replace
from typing import Any

from benchmarks.shared.paths import EXAMPLES
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search import strategies
from seedswarm.storage.seeds_file import SeedsFile

Tables = dict[str, Any]


def example(name: str) -> Tables:
    return tomllib.loads((EXAMPLES / f"{name}.toml").read_text(encoding="utf-8"))


def changed(tables: Tables, table: str, **keys: object) -> Tables:
    return tables | {table: tables[table] | keys}


def run_file(tables: Tables) -> RunFile:
    def inline(value: object) -> str:
        if not isinstance(value, dict):
            return json.dumps(value)
        return "{" + ", ".join(f"{key} = {inline(item)}" for key, item in value.items()) + "}"

    run = RunFile.parse("\n".join(f"{key} = {inline(value)}" for key, value in tables.items()))
    # There is no swarm for "auto" to fit, so a strategy has the population that it has in `minimize`.
    return replace(run, strategy=strategies.read(tables.get("strategy", {})))


def model_bytes(solo: InProcessRun) -> int:
    steps = (record.step for record in solo.records)
    return len(SeedsFile.of_steps(solo.search.genesis, steps, solo.search.head).to_bytes())
