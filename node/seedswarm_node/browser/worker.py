"""A worker in a tab's sandbox: it takes requests from its node as messages. static/sandbox_worker.js starts it."""

from __future__ import annotations

import asyncio
import pickle
import sys
import time
from collections.abc import Iterable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from seedswarm.kits.manifest import SPACE
from seedswarm.util import tab
from seedswarm_node.browser import kit
from seedswarm_node.workers import messages
from seedswarm_node.workers.worker import Worker

# Messages arrive only while Python waits. So it does that between two pieces this often, to hear of a stale lease.
LISTEN_SECONDS = 0.05


async def main(archive: Any) -> None:
    # Gymnasium imports multiprocessing, for environments that no worker makes, and that imports this.
    sys.modules["_multiprocessing"] = SimpleNamespace(  # type: ignore[assignment]
        SemLock=SimpleNamespace(SEM_VALUE_MAX=1), sem_unlink=None
    )
    space = kit.unpack(archive.to_bytes()).folder / SPACE
    worker = Worker(
        partial(tab.time_limit, cause="it took too long"), list(np.load(space)) if space.exists() else ()
    )
    requests = asyncio.Queue[object]()

    def receive(data: Any) -> None:
        if isinstance(request := pickle.loads(data.to_bytes()), messages.Drop):
            worker.drop(request)
        else:
            requests.put_nowait(request)

    tab.host().listen(tab.callback(receive))
    while True:
        await _send(worker.answer(await requests.get()))


async def _send(replies: Iterable[bytes | memoryview]) -> None:
    """Send each reply as it comes. None is kept, since one may be a view of a large model's start."""
    listened = time.monotonic()
    for reply in replies:
        tab.call("reply", bytes(reply))
        if time.monotonic() > listened + LISTEN_SECONDS:
            await asyncio.sleep(0)
            listened = time.monotonic()
