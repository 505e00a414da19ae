"""What a link is like, and when the bytes sent over it arrive. Nothing here does I/O or reads a clock."""

from __future__ import annotations

import math
from random import Random
from typing import Self

from pydantic import Field

from seedswarm.core.errors import UserError
from seedswarm.core.settings import StrictSettings


class Lane(StrictSettings):
    """One direction of a link. Faults come at random; each `_every_s` is the mean quiet time between two."""

    bandwidth_kbps: float | None = Field(default=None, ge=0.001)
    latency_ms: float = Field(default=0, ge=0)
    """The one-way delay."""
    jitter_ms: float = Field(default=0, ge=0)
    """The latency varies evenly by this much either way."""
    stall_every_s: float | None = Field(default=None, ge=0.01)
    stall_s: float = Field(default=2, gt=0)
    reset_every_s: float | None = Field(default=None, ge=0.01)
    black_hole_every_s: float | None = Field(default=None, ge=0.01)
    black_hole_s: float = Field(default=20, gt=0)

    @property
    def bytes_per_s(self) -> float:
        return math.inf if self.bandwidth_kbps is None else self.bandwidth_kbps * 1000 / 8


class Link(StrictSettings):
    """A network link with a lane each way. `up` carries bytes from the client to the server."""

    up: Lane = Lane()
    down: Lane = Lane()

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a preset, values, or both: "dsl,latency_ms=80,up.bandwidth_kbps=64"."""
        parts = [part.strip() for part in text.split(",")]
        preset = "perfect" if "=" in parts[0] else parts.pop(0)
        if preset not in PRESETS:
            raise UserError(f"link {preset!r} is not a preset; choose from {', '.join(PRESETS)}")
        lanes = PRESETS[preset].model_dump()
        for part in parts:
            sides, key, value = _setting(part)
            for side in sides:
                lanes[side][key] = value
        return cls(**{side: Lane.read(values, f"link {side}") for side, values in lanes.items()})


def _setting(text: str) -> tuple[list[str], str, float | None]:
    name, _, value = (part.strip() for part in text.partition("="))
    side, _, key = name.rpartition(".")
    if side not in ("", "up", "down") or key not in Lane.model_fields:
        raise UserError(
            f"link setting {name!r} is not known; choose from {', '.join(Lane.model_fields)}, "
            "each with an optional `up.` or `down.` before it"
        )
    try:
        return [side] if side else ["up", "down"], key, None if value == "none" else float(value)
    except ValueError:
        raise UserError(f"link setting {text!r} needs a number or `none`, as in {name}=50") from None


def _link(up_kbps: float, down_kbps: float, **both: float) -> Link:
    return Link(up=Lane(bandwidth_kbps=up_kbps, **both), down=Lane(bandwidth_kbps=down_kbps, **both))


PRESETS = {
    "perfect": Link(),
    "dialup": _link(56, 56, latency_ms=150),
    "2g": _link(20, 40, latency_ms=350, jitter_ms=100),
    "satellite": _link(1000, 10_000, latency_ms=300, jitter_ms=20),
    "dsl": _link(1000, 8000, latency_ms=15, jitter_ms=2),
    "flaky": _link(
        256, 1000, latency_ms=60, jitter_ms=40, stall_every_s=30, reset_every_s=120, black_hole_every_s=300
    ),
}


class _Outages:
    """Random intervals that depend on the seed alone, not on the traffic. Time must not go backwards."""

    def __init__(self, every_s: float | None, length_s: float, rng: Random, now: float) -> None:
        self._every_s, self._length_s, self._rng = every_s, length_s, Random(rng.getrandbits(64))
        self._start = self._end = now

    def after(self, now: float) -> tuple[float, float]:
        """The start and end of the first outage that ends after `now`."""
        if self._every_s is None:
            return math.inf, math.inf
        while self._end <= now:
            self._start = self._end + self._rng.expovariate(1 / self._every_s)
            self._end = self._start + self._length_s
        return self._start, self._end


class Line:
    """A lane in use from `now` on: one queue, which all connections over it share. Times are in seconds."""

    def __init__(self, lane: Lane, rng: Random, now: float = 0.0) -> None:
        self.lane = lane
        self.free_at = now
        """When the last byte of the queue leaves."""
        self._last_arrival = now
        self._stalls = _Outages(lane.stall_every_s, lane.stall_s, rng, now)
        self._resets = _Outages(lane.reset_every_s, 0, rng, now)
        self._holes = _Outages(lane.black_hole_every_s, lane.black_hole_s, rng, now)
        self._rng = rng

    def send(self, now: float, size: int) -> float | None:
        """When the last of `size` bytes arrives, never before earlier ones; None if a black hole takes them.

        A stream cannot go on after a gap, so the caller must drop whatever that connection sends later.
        """
        if self._holes.after(now)[0] <= now:
            return None
        self.free_at = self._transmit(max(now, self.free_at), size / self.lane.bytes_per_s)
        delay_ms = self.lane.latency_ms + self.lane.jitter_ms * self._rng.uniform(-1, 1)
        self._last_arrival = max(self._last_arrival, self.free_at + max(delay_ms, 0) / 1000)
        return self._last_arrival

    def stall(self, now: float, seconds: float) -> None:
        """Let no further bytes leave for `seconds`."""
        self.free_at = max(now, self.free_at) + seconds

    def next_reset(self, now: float) -> float:
        """The first time after `now` at which every connection breaks; infinity if there is none."""
        return self._resets.after(now)[0]

    def _transmit(self, now: float, seconds: float) -> float:
        while True:
            start, end = self._stalls.after(now)
            if now + seconds < start:
                return now + seconds
            seconds -= max(start - now, 0)
            now = end
