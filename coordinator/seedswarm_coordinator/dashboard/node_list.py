"""Orders the dashboard's list of nodes, and finds nodes in it as a person would type them."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache

from seedswarm.core.limits import MAX_NAME_BYTES
from seedswarm_coordinator.status import Summary

# Spaces, punctuation, accents and what stands for an apostrophe differ from one keyboard to the next.
_IGNORED = ("Z", "C", "P", "Mn", "Sk", "Lm")
# A name this long may have been cut: a character takes up to four bytes, and a space before it is dropped.
_CUT_BYTES = MAX_NAME_BYTES - 4


def order(node: Summary) -> tuple[object, ...]:
    """A sort key: anchors and banned nodes first, then those online, each by name, with 2 before 10."""
    parts = re.split("([0-9]+)", node["name"].casefold())
    name = [int(part) if place % 2 else part for place, part in enumerate(parts)]
    return node["state"] != "anchor", node["state"] != "banned", not node["online"], name


def find(nodes: list[Summary], text: str) -> list[Summary]:
    """The nodes whose name holds the text, or that have it as a label. Those of that very name come first."""
    if not (wanted := _plain(text)):
        return nodes
    found = [node for node in nodes if _named(node["name"], wanted) or wanted in _labels(node)]
    return sorted(found, key=lambda node: _plain(node["name"]) != wanted)


def _named(name: str, wanted: str) -> bool:
    plain = _plain(name)
    return wanted in plain or (len(name.encode()) >= _CUT_BYTES and bool(plain) and wanted.startswith(plain))


def _labels(node: Summary) -> list[str]:
    labels = [node["state"], "online" if node["online"] else "offline"]
    if node["relay"]:
        labels.append("relay")
    if node["vouched"]:
        labels += ["vouched", "vouchedfor"]
    return labels


@lru_cache(1 << 14)
def _plain(text: str) -> str:
    letters = unicodedata.normalize("NFKD", text).casefold()
    return "".join(letter for letter in letters if not unicodedata.category(letter).startswith(_IGNORED))
