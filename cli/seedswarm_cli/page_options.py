"""The options of `serve` that say where the page is and what it offers. A run's folder remembers them."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import ClassVar

from seedswarm.storage.store import Store
from seedswarm_cli.output import terminal
from seedswarm_cli.remembered import Remembered
from seedswarm_coordinator.dashboard.hosting import OPTIONS_NOTE

_OFF_NOTE = "no_page"
NEED_PAGE = "page_url", "browser", "show_values"


@dataclass(frozen=True)
class PageOptions(Remembered):
    """A run's folder stores these, so a field added later needs a default."""

    page: str | None = None
    page_url: str | None = None
    browser: bool | None = None
    show_values: bool | None = None
    kit: str | None = None
    """An absolute path."""

    # The URL outlasts --no-page, since its proxy may still be there when the page comes back.
    qualifiers: ClassVar = {"page": ("browser", "show_values")}


def resumed(store: Store, given: PageOptions, off: Collection[str]) -> tuple[PageOptions, bool]:
    """The options to serve with, and whether there is a page. None is made more public than the owner chose."""
    before = PageOptions(**store.note(OPTIONS_NOTE, {})).without(off)
    is_wanted = any(getattr(given, name) for name in ("page", *NEED_PAGE))
    is_off = "page" in off or (store.note(_OFF_NOTE, False) and not is_wanted)
    if is_off and "page" not in off:
        terminal.say("as last time: --no-page; --page HOST:PORT turns the page on")
    has_moved = given.page not in (None, before.page) or given.page_url not in (None, before.page_url)
    if has_moved and before.show_values and not given.show_values:
        terminal.say("the page has a new address, so --show-values is off; give it again to keep it")
        before = before.without(["show_values"])
    return before.updated(given), not is_off


def remember(store: Store, options: PageOptions, has_page: bool) -> None:
    notes = {OPTIONS_NOTE: asdict(options), _OFF_NOTE: not has_page}
    if any(store.note(name) != value for name, value in notes.items()):
        store.set_notes(**notes)


def has_memory(store: Store) -> bool:
    return store.note(OPTIONS_NOTE) is not None
