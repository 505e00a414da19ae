"""Starts a worker process on this machine. It imports little, so that one can start while the node loads."""

from __future__ import annotations

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from seedswarm.children.python_child import PythonChild
from seedswarm_node.workers import entry
from seedswarm_node.workers.errors import SpawnError

if TYPE_CHECKING:
    from seedswarm.sandbox.confined import Sandbox
    from seedswarm.sandbox.policy import Policy

# Left alone, each library under an objective starts a thread for every core, in every worker.
_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
)
# What a worker prints goes into the node's log.
_NO_PROGRESS_BARS = {"HF_HUB_DISABLE_PROGRESS_BARS": "1"}

_spares: dict[tuple[int, bool], PythonChild] = {}


def threads_each(cores: int, workers: int) -> int:
    """The threads for each worker: one, or what OMP_NUM_THREADS asks for, up to its share of the cores."""
    wanted = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(int(wanted) if wanted.isdecimal() else 1, cores // workers))


async def spawn(
    threads: int, polite: bool, policy: Policy | None = None
) -> tuple[PythonChild, Sandbox | None]:
    """Start a worker and, given a policy, the sandbox around it."""
    arguments = [entry.POLITE] if polite else []
    variables = dict.fromkeys(_THREAD_VARIABLES, str(threads))
    try:
        if policy:
            from seedswarm.sandbox.confined import Sandbox

            await _end_spares()
            sandbox = Sandbox(replace(policy, environment=policy.environment | _NO_PROGRESS_BARS | variables))
            return await sandbox.start(entry.__name__, *arguments), sandbox
        if spare := _spares.pop((threads, polite), None):
            return spare, None
        env = {**_NO_PROGRESS_BARS, **os.environ, **variables}
        return await PythonChild.start(entry.__name__, *arguments, stderr=None, env=env), None
    except OSError as error:
        raise SpawnError(error.errno, error.strerror, error.filename) from None


@asynccontextmanager
async def head_start(polite: bool) -> AsyncIterator[None]:
    """Start the first worker now, so that it does its imports while the node does its own."""
    if threads_each(cores=2, workers=1) == 1:
        # The pool tries again, and says why if it cannot either.
        with suppress(SpawnError):
            _spares[1, polite], _ = await spawn(1, polite)
    try:
        yield
    finally:
        await _end_spares()


async def _end_spares() -> None:
    while _spares:
        await _spares.popitem()[1].end()
