"""Prints the values on which a run has ended, if it has error bars or choices to show beside them."""

from __future__ import annotations

import math

from seedswarm.core.errors import printable
from seedswarm_coordinator.named_errors import strong_correlations
from seedswarm_coordinator.status import Summary

NO_ERROR_BARS = (
    "  There are no error bars. They need a parameter that varies smoothly, and the default search at a minimum,\n"
    "  which a limit in [stop] or a noisy model may prevent. A model that rounds may need to print more digits."
)


def shown_values(summary: Summary) -> dict[str, object]:
    """The values that `lines` lists. The report has any others."""
    values = (summary["best"] or {}).get("values") or {}
    has_choices = any(isinstance(value, str | bool) for value in values.values())
    return values if summary["residuals"] or has_choices else {}


def lines(summary: Summary) -> list[str]:
    if not (values := shown_values(summary)):
        return []
    best = summary["best"]
    errors = best["stderr"] or {}
    names = {name: printable(name, 60) for name in values | errors}
    texts = {name: _value(value, errors.get(name)) for name, value in values.items()}
    left, right = max(map(len, names.values())), max(map(len, texts.values()))
    found = [""]
    for name, shown in names.items():
        found.append(f"  {shown:<{left}}  {texts.get(name, ''):<{right}}  {_error(best, name)}".rstrip())
    if errors:
        return [*found, *_correlations(best["correlations"])]
    if summary["residuals"]:
        found.append(NO_ERROR_BARS)
    return found


def _value(value: object, error: float | None) -> str:
    """A value with six digits, or as many as its standard error needs."""
    if not isinstance(value, float):
        return str(value).lower() if isinstance(value, bool) else str(value)
    digits = math.ceil(math.log10(abs(value) / error)) + 2 if error and value else 0
    return f"{value:.{min(max(digits, 6), 12)}g}"


def _error(best: Summary, name: str) -> str:
    if name in best.get("undetermined", ()):
        return "the data does not determine it"
    if name in best.get("on_bound", ()):
        return "on a bound"
    error = (best["stderr"] or {}).get(name)
    return "" if error is None else f"+/- {error:#.2g}".rstrip(".")


def _correlations(table: dict[str, dict[str, float | None]]) -> list[str]:
    return [
        f"  {printable(one, 60)} and {printable(other, 60)} have a correlation of {value:.3f}"
        for one, other, value in strong_correlations(table)
    ]
