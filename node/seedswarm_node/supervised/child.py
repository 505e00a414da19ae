"""Runs a node in a child process, until its run ends or its parent does."""

from __future__ import annotations

import asyncio
import json
import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from seedswarm.children import stdin
from seedswarm.core.errors import BannedError, UserError
from seedswarm.core.wire.invites import Invite
from seedswarm.objectives.local import Local
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.supervised.parent import STOP_SECONDS
from seedswarm_node.volunteer import Volunteer

MakeVolunteer = Callable[[Invite, NodeFolder, str, Engine], Volunteer]


def tell(**fact: str) -> None:
    """Pass a fact to the parent."""
    print(json.dumps(fact), flush=True)


async def run(orders: dict[str, Any], make: MakeVolunteer = Volunteer) -> bool:
    """Carry out the fields of an `Orders`, and return whether the node saw the run finish."""
    _cancel_when_asked_to_stop()
    try:
        invite = Invite.decode(orders["invite"])
        # The last child in this folder may still be on its way out.
        with NodeFolder.claim(Path(orders["folder"]), invite.run, wait=STOP_SECONDS) as folder:
            engine = Engine(folder, invite.run, Local(**orders["local"]), orders["workers"])
            await make(invite, folder, orders["name"], engine).run()
    except UserError as error:
        tell(error=str(error), **{"banned": "yes"} if isinstance(error, BannedError) else {})
        return False
    return True


def _cancel_when_asked_to_stop() -> None:
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task is not None
    pipe = stdin.take()

    def watch() -> None:
        os.read(pipe, 1)
        loop.call_soon_threadsafe(task.cancel)

    threading.Thread(target=watch, daemon=True).start()
