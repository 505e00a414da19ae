"""The node in a child process, honest or not."""

from __future__ import annotations

import asyncio
import json
import os
import random
import threading
from pathlib import Path

from seedswarm.errors import BannedError, UserError
from seedswarm.hub.controls import PUBLIC
from seedswarm.objectives.local import Local
from seedswarm.wire import seedswarm_pb2 as pb
from seedswarm.wire.invites import Invite
from seedswarm_harness import liars
from seedswarm_harness.processes import STOP_SECONDS, Orders
from seedswarm_node.client import Volunteer
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.protocol import Task, Work
from seedswarm_node.relay.client import RelayVolunteer


class _Actor(Volunteer):
    def __init__(self, invite: Invite, folder: NodeFolder, orders: Orders, engine: Engine) -> None:
        super().__init__(invite, folder, orders.name, engine)
        self._slowdown = orders.slowdown
        self._liar = (
            liars.find(orders.liar)(random.Random(orders.name), orders.tolerance) if orders.liar else None
        )

    def notify(self, notice: pb.Notice) -> None:
        if self._liar and notice.code == pb.Notice.TRUSTED:
            self._liar.trusted = True

    async def evaluate(self, task: Task) -> Work:
        round, liar = task.round, self._liar
        assert round is not None
        if liar and not liar.answers:
            await asyncio.Future()
        work = Work([], 0.0)
        if not liar or liar.computes:
            work = await self.engine.pool.evaluate(
                round, [liar.instead(round, u) if liar else u for u in task.units]
            )
            await asyncio.sleep(work.seconds * (self._slowdown - 1))
        answers, lies = liars.falsify(liar, round, task.units, work.answers) if liar else (work.answers, [])
        for lie in lies:
            _tell(lie=lie)
        return Work(answers, work.seconds * self._slowdown, work.error)


def _tell(**fact: str) -> None:
    print(json.dumps(fact), flush=True)


async def _run(orders: Orders) -> None:
    loop, task, invite = asyncio.get_running_loop(), asyncio.current_task(), Invite.decode(orders.invite)
    assert task is not None

    def watch_parent() -> None:
        os.read(0, 1)
        loop.call_soon_threadsafe(task.cancel)

    threading.Thread(target=watch_parent, daemon=True).start()
    # The last child in this folder may still be on its way out.
    with NodeFolder.claim(Path(orders.folder), invite.run, wait=STOP_SECONDS) as folder:
        engine = Engine(folder, invite.run, orders.local, orders.workers)
        if orders.relay:
            relay = RelayVolunteer(invite, folder, orders.name, engine)
            relay.relay_at("127.0.0.1:0", [], lambda hub: _tell(invite=hub.invite(PUBLIC.name).encode()))
        await (relay if orders.relay else _Actor(invite, folder, orders, engine)).run()


async def run(line: str) -> bool:
    """Whether the node saw the run finish."""
    fields = json.loads(line)
    try:
        await _run(Orders(**fields | {"local": Local(**fields["local"])}))
    except UserError as error:
        _tell(error=str(error), **{"banned": "yes"} if isinstance(error, BannedError) else {})
        return False
    return True
