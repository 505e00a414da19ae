"""The lines that `join` shows while it works."""

from __future__ import annotations

import math

from seedswarm.core.limits import WHOLE
from seedswarm.util import units
from seedswarm_cli.output.terminal import Reading
from seedswarm_node.status import Status


def reading(status: Status, now: float) -> Reading | None:
    if status.is_catching_up:
        detail = f"generation {status.generation:,} of {status.target:,}"
        return Reading("catching up", status.generation, status.target, detail)
    if not status.run:
        return None
    progress, left, idle = status.progress, status.seconds_left(now), status.why_idle(now)
    done = min(1.0, progress.done / WHOLE) if progress.HasField("done") else None
    loss = "" if status.loss in (None, math.inf) else f", loss {status.loss:.5g}"
    ahead = [f"{math.floor(100 * done)}% done"] if done is not None else []
    ahead += [f"{_roughly(left)} left"] if left is not None else []
    here = [f"{units.counted(status.evaluations, 'evaluation')} here", standing(status)]
    lines = [", ".join(ahead), ", ".join(filter(None, here)), idle and f"idle: {idle}"]
    facts = {"generation": status.generation, "loss": status.loss, "evaluations": status.evaluations}
    facts |= {"done": done, "seconds_left": left, "rank": progress.rank or None}
    facts |= {"share": progress.share / WHOLE if progress.rank else None}
    detail = f"generation {status.generation:,}{loss}"
    return Reading(
        status.run, done or 0, None if done is None else 1, detail, facts, tuple(filter(None, lines))
    )


def standing(status: Status) -> str:
    """The node's share and rank, once it has some."""
    progress = status.progress
    if not progress.rank:
        return ""
    share = f"{100 * progress.share / WHOLE:.3g}%" if progress.share else f"under {100 / WHOLE:g}%"
    return f"{share} of the volunteers' work, rank {progress.rank:,} of {progress.ranked:,}"


def _roughly(seconds: float) -> str:
    if seconds < 120:
        return "under 2 min"
    return f"about {units.duration(seconds) if seconds < 2 * 86400 else f'{seconds / 86400:,.0f} days'}"
