"""The run's answer as the page shows it: the best values, the points that were tried, failures and residuals."""

from __future__ import annotations

import gzip
import json
import logging
import zlib
from collections.abc import Collection
from dataclasses import asdict, dataclass
from functools import cached_property

from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.errors import UserError
from seedswarm.core.limits import FEW_PARAMETERS
from seedswarm.objectives.builtin import has_readable_values
from seedswarm.objectives.choices import Value
from seedswarm_coordinator import status
from seedswarm_coordinator.dashboard import failures
from seedswarm_coordinator.dashboard.naming import Column, Naming, naming_of
from seedswarm_coordinator.dashboard.sample import Sample
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.named_errors import strong_correlations
from seedswarm_coordinator.status import Summary
from seedswarm_coordinator.stored_points import Place

log = logging.getLogger("seedswarm")


@dataclass(frozen=True)
class Answer:
    """It may be large, so it is encoded once for all viewers. Its `edition` changes whenever anything else does."""

    fields: Summary

    @cached_property
    def packed(self) -> bytes:
        """The fields as JSON, compressed with gzip."""
        return gzip.compress(json.dumps(self.fields, separators=(",", ":")).encode(), 3)


class Answers:
    """Builds answers from a run's database, keeping the sample of its points from one to the next."""

    def __init__(self, store: HubStore) -> None:
        self._store = store
        self._history: object = None
        """What the naming and the sample rest on: the stage, and the run's restores."""
        self._naming: Naming | None = None
        self._sample: Sample | None = None
        self._is_unreadable = False

    def answer(self, run: Summary, seconds: float) -> Answer:
        """The answer for a run's summary, after at most about so many seconds of reading its points."""
        with self._store.transaction(write=False):
            answer = self._read(run, seconds)
        # JSON has no infinity, which a formula may give for a far point.
        answer = json.loads(text := json.dumps(answer), parse_constant=lambda _: None)
        return Answer(answer | {"edition": f"{zlib.crc32(text.encode()):08x}"})

    def _read(self, run: Summary, seconds: float) -> Summary:
        store, stage = self._store, self._store.stage()
        errors = store.evaluations.errors(latest=failures.LATEST)
        generation, is_read = (run["best"] or run)["generation"], True
        answer: Summary = {
            "generation": generation,
            "loss": None,
            "rows": [],
            "correlations": [],
            "points": None,
        }
        if stage and run["role"] == "coordinator" and has_readable_values(stage.contents):
            is_read = self._read_on(stage, run["generation"], generation, errors, seconds)
            answer |= self._values(stage, run, generation)
        return answer | {
            "is_read": is_read,
            "causes": failures.grouped(errors, self._sample.failed if self._sample else {}),
            "failures_grouped": len(errors),
            "residuals": store.note("residuals") or None,
        }

    def _read_on(
        self, stage: Genesis, last: int, best: int, failed: Collection[Place], seconds: float
    ) -> bool:
        """Bring the sample up to date. Returns whether that is done, or cannot be."""
        history = (
            self._store.amended_at(),
            self._store.note("lineage"),
            self._store.note("axes", {}).get("start"),
        )
        if history != self._history or not self._naming:
            self._history, self._sample, self._is_unreadable = history, None, False
            self._naming = naming_of(self._store, stage)
        if not (self._naming and self._naming.space) or self._is_unreadable:
            return True
        try:
            if not self._sample or self._sample.has_passed(best):
                self._sample = Sample(self._store, self._naming)
            return last < self._sample.generation or self._sample.extend(last, best, failed, seconds)
        except (ValueError, UserError) as error:
            log.warning("the page cannot show this run's points: %s", error)
            self._sample, self._is_unreadable = None, True
            return True

    def _values(self, stage: Genesis, run: Summary, generation: int) -> Summary:
        """The names that an anchor gave at the end come first, since a formula may not give them all."""
        best, naming, sample = run["best"] or {}, self._naming, self._sample
        columns = {column.name: column for column in naming.columns} if naming else {}
        reached, replayed = (sample and sample.values_towards(generation)) or (generation, [])
        is_best = bool(best and (best["values"] or reached == generation))
        values = best.get("values") or dict(zip(columns, replayed, strict=False))
        if not naming and stage.contents.description.count > FEW_PARAMETERS:
            values = {}
        found: Summary = {
            "generation": generation if is_best else reached,
            "loss": best["loss"] if is_best else None,
            "rows": [_row(columns.get(name, Column(name)), value, best) for name, value in values.items()],
            "correlations": strong_correlations(best.get("correlations", {})),
        }
        if naming and sample:
            found["points"] = {
                "columns": [asdict(column) | {"is_fixed": column.is_fixed} for column in naming.columns],
                "tried": sample.points,
                "failed": list(sample.failed.values()),
                "best": [best["loss"], replayed] if best and replayed and reached == generation else None,
                "is_complete": sample.is_complete,
            }
        return found


def _row(column: Column, value: Value | None, best: Summary) -> Summary:
    """A value with its range, its standard error, and the `bound` that it lies on."""
    name = column.name
    at_edge = "edge" if name in best.get("on_bound", ()) else None
    return asdict(column) | {
        "value": value,
        "is_fixed": column.is_fixed,
        "stderr": status.finite((best.get("stderr") or {}).get(name)),
        "bound": column.bound_at(value) or at_edge,
        "is_undetermined": name in best.get("undetermined", ()),
    }
