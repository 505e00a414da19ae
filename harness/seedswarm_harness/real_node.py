"""A supervised node that is slow, lies or relays, as its scenario says. It tells its parent each lie."""

from __future__ import annotations

import asyncio
import random
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

from seedswarm.core.conversation import Task
from seedswarm.core.rounds.round import Work
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import Invite
from seedswarm_harness import liars
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.supervised import child
from seedswarm_node.supervised.parent import Orders
from seedswarm_node.volunteer import Volunteer
from seedswarm_relay.client import RelayVolunteer


@dataclass(frozen=True)
class SimulatedOrders(Orders):
    slowdown: float = 1.0
    liar: str | None = None
    tolerance: float = 0.0
    relay: bool = False

    runner: ClassVar[str] = __name__


class _SimulatedVolunteer(Volunteer):
    def __init__(
        self, orders: dict[str, Any], invite: Invite, folder: NodeFolder, name: str, engine: Engine
    ) -> None:
        super().__init__(invite, folder, name, engine)
        self._slowdown, kind = orders["slowdown"], orders["liar"]
        self._liar = liars.find(kind)(random.Random(name), orders["tolerance"]) if kind else None

    def notify(self, notice: pb.Notice) -> None:
        if self._liar and notice.code == pb.Notice.TRUSTED:
            self._liar.trusted = True

    async def evaluate(self, task: Task) -> Work:
        round, liar = task.round, self._liar
        assert round is not None
        if not liar:
            return await self._evaluate_slowly(task)
        if not liar.answers:
            await asyncio.Future()
        work = Work([], 0.0)
        if liar.computes:
            units = [liar.instead(round, unit) for unit in task.units]
            work = await self._evaluate_slowly(replace(task, units=units))
        answers, lies = liars.falsify(liar, round, task.units, work.answers)
        for lie in lies:
            child.tell(lie=lie)
        return Work(answers, work.seconds)

    async def _evaluate_slowly(self, task: Task) -> Work:
        work = await super().evaluate(task)
        await asyncio.sleep(work.seconds * (self._slowdown - 1))
        return replace(work, seconds=work.seconds * self._slowdown)


def _relay(invite: Invite, folder: NodeFolder, name: str, engine: Engine) -> Volunteer:
    relay = RelayVolunteer(invite, folder, name, engine)
    relay.relay_at("127.0.0.1:0", [], lambda own: child.tell(invite=own.encode()))
    return relay


async def run(orders: dict[str, Any]) -> bool:
    """Carry out the fields of a `SimulatedOrders`, in the child."""
    return await child.run(orders, _relay if orders["relay"] else partial(_SimulatedVolunteer, orders))
