"""The files that make a browser a node, as the node's package hands them to the run's page to serve."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Download:
    """A large file, which a tab fetches after Start, and keeps for as long as its digest is on offer."""

    path: Path
    digest: str
    size: int


@dataclass(frozen=True)
class Site:
    pages: Mapping[str, tuple[Path, str]]
    """The documents, styles and scripts by their routes, each with its Content-Security-Policy."""
    downloads: Mapping[str, Download]
