"""Puts a run's error bars under the names, and into the units, of its parameters' values."""

from __future__ import annotations

import math
from itertools import combinations
from typing import Any

from seedswarm.storage.store import Store

# Correlations from this size on are listed, the strongest first. `status --json` has them all.
STRONG_CORRELATION = 0.8
MOST_CORRELATIONS = 5


def named_errors(store: Store, generation: int) -> dict[str, Any]:
    """The error bars of the parameters on which the run ended, if it did at this generation and has measured them."""
    bars, named = store.note_at("error_bars", generation), store.note_at("values", generation)
    slopes = named.get("slopes") or {}
    if not bars or len(slopes) != len(bars["stderr"]):
        return {}
    names, factors = list(slopes), list(slopes.values())
    known = [axis for axis, error in enumerate(bars["stderr"]) if math.isfinite(error * factors[axis])]
    unknown = {key: [names[axis] for axis in bars[key]] for key in ("undetermined", "on_bound")}
    stderr: dict[str, float | None] = dict.fromkeys(named["values"])
    stderr |= {names[axis]: abs(factors[axis]) * bars["stderr"][axis] for axis in known}

    def correlation(one: int, other: int) -> float | None:
        value = math.copysign(1, factors[one] * factors[other]) * bars["correlations"][one][other]
        return 1.0 if one == other else value if math.isfinite(value) else None

    correlations = {names[one]: {names[other]: correlation(one, other) for other in known} for one in known}
    return {"stderr": stderr, "correlations": correlations, **unknown}


def strong_correlations(table: dict[str, dict[str, float | None]]) -> list[tuple[str, str, float]]:
    """The pairs of values that are worth pointing out, each with its correlation."""
    pairs = [(one, other, table[one][other] or 0.0) for one, other in combinations(table, 2)]
    strong = [pair for pair in pairs if abs(pair[2]) >= STRONG_CORRELATION]
    return sorted(strong, key=lambda pair: -abs(pair[2]))[:MOST_CORRELATIONS]
