"""What an anchor answers when the coordinator asks it for a report, or for a new scaling."""

from __future__ import annotations

from dataclasses import dataclass, field

from seedswarm.core.wire.details import Details


@dataclass(frozen=True)
class Reported:
    """The objective's report, the parameters by name and a new scaling, or why there are none."""

    figures: dict[str, float] = field(default_factory=dict)
    values: dict[str, float | str] = field(default_factory=dict)
    slopes: dict[str, float] = field(default_factory=dict)
    error: str = ""
    scaling: list[float] = field(default_factory=list)
    details: Details = field(default_factory=Details)


NO_REPORT = Reported()
