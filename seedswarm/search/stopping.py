"""When a run ends: the run file's `[stop]` table, and the one rule that applies it."""

from __future__ import annotations

from pydantic import Field

from seedswarm.core.chain.records import Record
from seedswarm.core.limits import MAX_GENERATIONS
from seedswarm.core.settings import StrictSettings
from seedswarm.search.driver import SearchDriver


class Stop(StrictSettings):
    """The `[stop]` table. A run ends at the first limit that it reaches."""

    generations: int | None = Field(default=None, ge=0, le=MAX_GENERATIONS)
    loss: float | None = None
    evaluations: int | None = Field(default=None, ge=0)
    minutes: float | None = Field(default=None, ge=0)
    converged: bool = False

    def endless(self, search: SearchDriver) -> str:
        """Say why the run has no way to end, if it has none."""
        if any(limit is not None for limit in (self.generations, self.loss, self.evaluations, self.minutes)):
            return ""
        if not self.converged:
            cause = "[stop] sets no limit"
        elif search.decoder.description.compares:
            cause = "comparisons cannot show that it has converged"
        elif search.noisy:
            cause = "its loss is noisy, which hides whether it has converged"
        else:
            return ""
        return f"this run has no way to end by itself, since {cause}; give [stop] `evaluations` or `minutes`"

    def spent(self, generation: int, evaluations: int, seconds: float) -> str | None:
        """Why no further generation may start, if so."""
        if self.generations is not None and generation >= self.generations:
            return f"reached {self.generations:,} generations"
        if self.evaluations is not None and evaluations >= self.evaluations:
            return f"reached {self.evaluations:,} evaluations"
        if self.minutes is not None and seconds >= 60 * self.minutes:
            return f"reached {self.minutes:g} minutes"
        return None

    def counts(self, generation: int, evaluations: int, seconds: float) -> dict[str, tuple[float, float]]:
        """For each key that is a count, and is set: how far the run has come, and the limit."""
        done = {"generations": generation, "evaluations": evaluations, "minutes": seconds / 60}
        return {key: (value, limit) for key, value in done.items() if (limit := getattr(self, key))}

    def share(self, generation: int, evaluations: int, seconds: float) -> float | None:
        """The share of the way to the nearest limit that is a count. A loss may end the run sooner."""
        counts = self.counts(generation, evaluations, seconds).values()
        return max((min(1.0, done / limit) for done, limit in counts), default=None)

    def seconds_left(
        self, generation: int, evaluations: int, seconds: float, pace: dict[str, float]
    ) -> float | None:
        """The time to the nearest limit that is a count, at a `pace` in generations and evaluations a second."""
        rates, counts = pace | {"minutes": 1 / 60}, self.counts(generation, evaluations, seconds).items()
        times = (max(0.0, limit - done) / rates[key] for key, (done, limit) in counts if rates.get(key))
        return min(times, default=None)

    def met(self, loss: float) -> str | None:
        return f"reached a loss of {self.loss:g}" if self.loss is not None and loss <= self.loss else None


def pace(generations: float, evaluations: float, seconds: float) -> dict[str, float]:
    """The rates for `Stop.seconds_left`, from what was done in so many seconds. Empty if no time has passed."""
    return {"generations": generations / seconds, "evaluations": evaluations / seconds} if seconds > 0 else {}


class Stopping:
    """Applies a `Stop` to a search. Ask `reason` before each generation, and `admits` before each commit."""

    def __init__(self, stop: Stop, loss: float | None = None) -> None:
        self.stop = stop
        self.loss = loss
        """The loss of the current parameters, if it has ever ended the run."""

    def reason(self, search: SearchDriver, seconds: float = 0.0) -> str | None:
        """Why the run is over, if it is."""
        if self.loss is not None and (met := self.stop.met(self.loss)):
            return met
        if self.stop.converged and search.convergence.reason:
            return f"converged: {search.convergence.reason}"
        return self.failure(search) or self.stop.spent(search.generation, search.evaluations, seconds)

    def failure(self, search: SearchDriver) -> str:
        """Why a run that waits to converge never will, if so: it has come to rest on a flat loss."""
        return search.convergence.flatness if self.stop.converged and search.convergence.rest else ""

    def admits(self, record: Record) -> bool:
        """Whether to commit a record. A run ends on the parameters that met its target, not one step beyond them."""
        self.loss = record.loss if self.stop.met(record.loss) else None
        return self.loss is None
