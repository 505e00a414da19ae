"""What a coordinator's page serves besides the dashboard."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from seedswarm.network.site import Download, Site

if TYPE_CHECKING:
    from seedswarm.network.streams import Stream


@dataclass(frozen=True)
class Tabs:
    """What a run offers to tabs. `join` takes each one's stream."""

    run: bytes
    title: str
    description: str
    site: Site
    kit: Download
    kit_files: Sequence[str]
    join: Callable[[Stream], Awaitable[None]]


@dataclass(frozen=True)
class Hosting:
    kit: Path | None = None
    tabs: Tabs | None = None
    url: str = ""
    """Where a proxy or a tunnel shows the page."""
