"""`seedswarm history`: a run's generations, points, nodes or events as CSV."""

from __future__ import annotations

import csv
import io
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import nullcontext, redirect_stdout
from datetime import UTC, datetime
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.util import folders
from seedswarm.util.files import writing
from seedswarm_coordinator import status
from seedswarm_coordinator.hub.store import HubStore

Rows = Iterator[Sequence[object]]

_NODE_COLUMNS = (
    "name",
    "state",
    "online",
    "evaluations",
    "checked",
    "busy_seconds",
    "message_bytes",
    "invite",
    "reason",
)
# Row g is the state after g steps: a record holds the loss of the generation before its own.
_GENERATIONS = """
WITH rows AS (SELECT generation FROM records UNION SELECT min(generation) - 1 FROM records HAVING count(*))
SELECT rows.generation, next.loss, coalesce(sum(own.evaluations) OVER (ORDER BY rows.generation), 0),
    length(own.step), round(seconds, 3), nodes
FROM rows LEFT JOIN records AS own USING (generation) LEFT JOIN moments USING (generation)
    LEFT JOIN records AS next ON next.generation = rows.generation + 1
ORDER BY rows.generation
"""


def write(
    path: Path,
    output: Path | None,
    nodes: bool,
    events: bool,
    points: bool,
    objective: str | None,
    values: dict[str, str],
) -> None:
    if nodes + events + points > 1:
        raise UserError("choose only one of --nodes, --events and --points")
    if output and output.suffix.lower() != ".csv":
        raise UserError(f"{output} would hold CSV, so end its name in .csv")
    with (
        HubStore.existing(path) as store,
        store.transaction(write=False),
        writing(output) if output else nullcontext(sys.stdout.buffer) as file,
    ):
        if nodes:
            rows = _nodes(store, folders.in_use(path))
        elif points:
            rows = _points(store, objective, values)
        else:
            rows = _events(store) if events else _generations(store)
        # Without the byte order mark, Excel misreads names that are not ASCII.
        text = io.TextIOWrapper(file, "utf-8-sig" if output else "utf-8", newline="")
        csv.writer(text).writerows(map(_cell, row) for row in rows)
        text.detach()


def _cell(value: object) -> object:
    """Make a value safe for a CSV cell.

    A spreadsheet would run a stranger's text as a formula, also where it splits cells at a semicolon.
    """
    if isinstance(value, str):
        return ";".join(
            f"'{part}" if part.lstrip(' "')[:1] in tuple("=+-@") else part for part in value.split(";")
        )
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _generations(store: HubStore) -> Rows:
    reports = store.reports()
    names = list(dict.fromkeys(name for figures in reports.values() for name in figures))
    stages: dict[int, list[str]] = {}
    for first, changes in store.stages():
        stages.setdefault(first, []).append(changes)
    heading = ["generation", "loss", "evaluations", "step_bytes", "seconds", "nodes"]
    heading += [f"report {name}" for name in names]
    yield [*heading, "new stage"] if stages else heading
    for generation, loss, *rest in store.db.execute(_GENERATIONS):
        if loss is None:
            loss = store.final_loss(generation)
        row = [generation, loss, *rest, *map(reports.get(generation, {}).get, names)]
        yield [*row, ". ".join(stages.get(generation, ()))] if stages else row


def _points(store: HubStore, objective: str | None, values: dict[str, str]) -> Rows:
    from seedswarm.runs.rebuilding import Rebuilder
    from seedswarm_cli import points  # NumPy and pydantic, which the other tables do without.

    # What an objective prints must not end up in the table.
    with redirect_stdout(sys.stderr):
        yield from points.rows(store, Rebuilder.of(store, objective, values))


def _nodes(store: HubStore, live: bool) -> Rows:
    yield _NODE_COLUMNS
    yield from ([node[column] for column in _NODE_COLUMNS] for node in status.nodes(store, live))


def _events(store: HubStore) -> Rows:
    yield "time", "event"
    for seconds, text in reversed(store.events()):
        yield datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds"), text
