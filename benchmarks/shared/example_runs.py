"""What the quality scripts share: an example run file with some keys changed, run in this process."""

from __future__ import annotations

import json
import tomllib
from dataclasses import replace
from pathlib import Path
from typing import Any

from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search import strategies
from seedswarm.storage.seeds_file import SeedsFile

ROOT = Path(__file__).resolve().parents[2]

Tables = dict[str, Any]


def example(name: str) -> Tables:
    return tomllib.loads((ROOT / "examples" / f"{name}.toml").read_text())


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


def train(tables: Tables) -> InProcessRun:
    run = run_file(tables)
    return InProcessRun.of(run).run(run.stop)


def score(solo: InProcessRun) -> float:
    """Accuracy on held-out examples, or the mean return of unseen episodes."""
    report: dict[str, float] = solo.problem.objective.report(solo.parameters.current())
    return report["accuracy" if "accuracy" in report else "return"]


def model_bytes(solo: InProcessRun) -> int:
    steps = (record.step for record in solo.records)
    return len(SeedsFile.of_steps(solo.search.genesis, steps, solo.search.head).to_bytes())


def summary(solo: InProcessRun) -> str:
    return (
        f"{score(solo):.2%} after {solo.search.generation:,} generations and "
        f"{solo.search.evaluations:,} evaluations; "
        f"{len(solo.records[-1].step):,} B a step, {model_bytes(solo):,} B model"
    )
