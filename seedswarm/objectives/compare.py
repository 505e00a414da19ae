"""Checks that this machine has built the run's objective, and names each part that differs."""

from __future__ import annotations

from seedswarm.chain.genesis import Description
from seedswarm.errors import UserError

_PARTS = {
    "code": "the objective's code",
    "start": "the starting vector",
    "bounds": "the bounds or scale",
    "integers": "the integrality",
    "version": "the plug-in's version",
}


def check_same(mine: Description, run: Description) -> None:
    differences = [
        _PARTS.get(part, f"the content of `{part}`")
        for part in sorted(mine.digests | run.digests)
        if mine.digests.get(part) != run.digests.get(part)
    ]
    if (mine.count, mine.dtype) != (run.count, run.dtype):
        differences.append(
            f"the parameters ({mine.count:,} {mine.dtype} here, {run.count:,} {run.dtype} in the run)"
        )
    if differences:
        raise UserError(
            f"this machine differs from the run in {' and '.join(differences)}; use the run's own files"
        )
