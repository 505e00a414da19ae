"""Objectives that installed packages offer through entry points."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from importlib.metadata import EntryPoint, entry_points

from seedswarm.core.errors import UserError

GROUP = "seedswarm.objectives"


def find(use: str, built_in: Iterable[str]) -> EntryPoint:
    """Find a plug-in's entry point, without importing it.

    The name may be a stranger's, so no message suggests a package to install.
    """
    offered = entry_points(group=GROUP)
    found = list(offered.select(name=use))
    if not found:
        names = ", ".join(dict.fromkeys([*built_in, *sorted(offered.names)]))
        raise UserError(
            f'objective.use = {use!r:.80} is not an objective; choose {names} or "file.py:Name", '
            "or install the plug-in that offers it"
        )
    if len(found) > 1:
        packages = " and ".join(sorted(point.dist.name for point in found if point.dist))
        raise UserError(f"objective.use = {use!r} is offered by {packages}; uninstall all but one")
    return found[0]


def digest(point: EntryPoint) -> str:
    """Digest a plug-in's entry point and version.

    The release stands for the code, which may span many files and be compiled for each system.
    """
    assert point.dist is not None
    return hashlib.sha256(f"{point.value}\n{point.dist.version}".encode()).hexdigest()
