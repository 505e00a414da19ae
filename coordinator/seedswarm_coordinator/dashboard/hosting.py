"""Where a coordinator's page is shown, and what it serves besides the dashboard."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from seedswarm.core.wire.invites import split_address
from seedswarm.network.site import Download, Site

if TYPE_CHECKING:
    from seedswarm.network.streams import Stream
    from seedswarm.storage.store import Store

HOST, PORT = "127.0.0.1", 7448
# The note in which a run's folder remembers the options of `serve` for its page.
OPTIONS_NOTE = "page_options"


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
    show_values: bool = False
    """Whether every viewer sees the parameters' values, and not only one on this machine."""


def proxied_port(store: Store) -> int | None:
    """The port that a proxy or a tunnel shows to others, if the run was served with --page-url."""
    options = store.note(OPTIONS_NOTE, {})
    if not options.get("page_url"):
        return None
    return split_address(options["page"])[1] if options.get("page") else PORT
