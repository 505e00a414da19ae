"""A named parameter's range: the map from a place between 0 and 1 to a value.

The arithmetic is decimal, whose `ln` and `exp` are correctly rounded, so every machine finds the same start and
gives a program the same digits.
"""

from __future__ import annotations

from decimal import Context, Decimal, localcontext
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import ValidationError, model_validator

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError, explain
from seedswarm.core.settings import StrictSettings
from seedswarm.objectives.choices import Choices, Value

# A place has 53 bits, which must tell whole numbers apart.
MAX_INTEGER = 10**12
# Fewer than a place holds, so that a start of 0.3 arrives as 0.3.
DIGITS = 12
MIDDLE = 0.5
_EXACT = Context(prec=40)


class Range(StrictSettings):
    """The values that one named parameter may take."""

    min: float
    max: float
    start: float | None = None
    integer: bool = False
    log: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [self.min, self.max, *([] if self.start is None else [self.start])]
        if self.min > self.max:
            raise ValueError(f"min = {self.min:g} should not be above max = {self.max:g}")
        if not self.min <= given[-1] <= self.max:
            raise ValueError(f"start = {self.start:g} lies outside {self.min:g} to {self.max:g}")
        if self.log and self.min <= 0:
            raise ValueError(f"min = {self.min:g} should be above 0 on a log scale")
        if self.integer and not all(value.is_integer() and abs(value) <= MAX_INTEGER for value in given):
            raise ValueError(
                f"an integer's min, max and start should be whole, and within ±{MAX_INTEGER:.0e}"
            )
        return self

    @property
    def wanted(self) -> str:
        return f"a number from {self.min:g} to {self.max:g}"

    @property
    def is_fixed(self) -> bool:
        return self.min == self.max

    @property
    def first_place(self) -> float:
        return MIDDLE if self.start is None else self.place(self.start)

    def holds(self, value: Any) -> bool:
        return type(value) in (int, float) and self.min <= value <= self.max

    def place(self, value: Value) -> float:
        """Where the nearest value that is allowed lies. One that is no number gives the start."""
        if isinstance(value, str | bool):
            return self.first_place
        if self.is_fixed:
            return MIDDLE
        low, width = self._line
        with localcontext(_EXACT):
            return float((self._warped(min(max(value, self.min), self.max)) - low) / width)

    def grain(self) -> float:
        """The distance between the places of whole numbers; on a log scale, in the middle of the range."""
        if self.is_fixed or not self.integer:
            return 0.0
        return 1 / (float(self._line[1]) * (self.value(MIDDLE) if self.log else 1))

    def value(self, place: float) -> float:
        if self.is_fixed:
            return int(self.min) if self.integer else self.min
        low, width = self._line
        with localcontext(_EXACT):
            point = low + width * Decimal(place)
            point = point.exp() if self.log else point
            if self.integer:
                return int(min(max(round(point), self.min), self.max))
            # Digits count from the range's own size, so a narrow range far from zero keeps its detail.
            grain = min(point, Decimal(self.max) - Decimal(self.min)) if self.log else width
            unit = Decimal(10) ** (grain.adjusted() + 1 - DIGITS)
            point = (point / unit).to_integral_value() * unit
        return min(max(float(point), self.min), self.max) + 0.0

    @cached_property
    def _line(self) -> tuple[Decimal, Decimal]:
        """Where places begin on the range's scale, and their width. An integer's ends get as much room as the rest."""
        margin = 0.5 if self.integer else 0.0
        low = self._warped(self.min - margin)
        return low, _EXACT.subtract(self._warped(self.max + margin), low)

    def _warped(self, value: float) -> Decimal:
        exact = Decimal(repr(value))
        return exact.ln(_EXACT) if self.log else exact


Span = Range | Choices


def same_span(one: Span, other: Span) -> bool:
    """Whether each place stands for the same value in both."""
    return one.model_dump(exclude={"start"}) == other.model_dump(exclude={"start"})


def _span(name: str, values: object) -> Span:
    if not isinstance(values, dict):
        raise UserError(
            f'objective.parameters.{name} should look like {{ min = 0, max = 1 }} or {{ choices = ["a", "b"] }}'
        )
    if "choices" in values and not values.keys().isdisjoint(Range.model_fields.keys() - {"start"}):
        raise UserError(f"objective.parameters.{name} has `choices`, so it takes no other key but `start`")
    try:
        return (Choices if "choices" in values else Range).model_validate(values)
    except ValidationError as error:
        raise explain(error, f"objective.parameters.{name}") from None


class Ranges:
    """The ranges or choices of some named parameters, in the order of their names."""

    def __init__(self, table: Any) -> None:
        # The genesis sorts keys, so the order in the run file must not matter.
        self.spans = {name: _span(name, table[name]) for name in sorted(table)}
        spans = self.spans.values()
        self.start = np.array([span.first_place for span in spans])
        self.grains = [span.grain() for span in spans]
        self.unordered = [isinstance(span, Choices) and not span.is_fixed for span in spans]
        fixed = [span.is_fixed for span in spans]
        self.bounds = np.where(fixed, MIDDLE, 0.0), np.where(fixed, MIDDLE, 1.0)

    def places(self, values: object) -> Floats:
        """Where some named values lie, and for any other or fixed parameter its own start. Raises ValueError."""
        if not (isinstance(values, dict) and values):
            raise ValueError(f"it should be an object with values for {', '.join(self.spans)}")
        found = dict(zip(self.spans, self.start.tolist(), strict=True))
        for name, value in values.items():
            if not (span := self.spans.get(name)):
                raise ValueError(f"{name!r:.60} is none of the parameters {', '.join(self.spans)}")
            if not (span.holds(value) or span.is_fixed):
                raise ValueError(f"{name} = {value!r:.40} is not {span.wanted}")
            found[name] = MIDDLE if span.is_fixed else span.place(value)
        return np.array(list(found.values()))

    def carried(self, places: Floats, before: Ranges) -> Floats:
        """The places here of the values that these had `before`, or of the nearest that are allowed."""
        if before.spans.keys() != self.spans.keys():
            raise ValueError(f"its parameters are {', '.join(before.spans)}, and not {', '.join(self.spans)}")
        triples = zip(self.spans.values(), before.spans.values(), places.tolist(), strict=True)
        return np.array(
            [place if same_span(new, old) else new.place(old.value(place)) for new, old, place in triples]
        )

    def values(self, places: Floats) -> dict[str, Value]:
        pairs = zip(self.spans.items(), np.clip(places, 0, 1).tolist(), strict=True)
        return {name: span.value(place) for (name, span), place in pairs}
