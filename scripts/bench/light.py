"""A light client: real TLS, gRPC and handshake, but it keeps no parameters and makes its losses up."""

import asyncio
import random
import secrets
from dataclasses import dataclass

import numpy as np

from seedswarm.errors import LostError
from seedswarm.genesis import Description
from seedswarm.keys import Key
from seedswarm.wire import seedswarm_pb2 as pb
from seedswarm.wire.invites import Invite
from seedswarm_node import logic
from seedswarm_node.connection import Connection, connect
from seedswarm_node.logic import Conversation, Prepare, Role, Task, TryLaterError, Work
from seedswarm_node.pacing import Backoff


@dataclass
class Light:
    invite: Invite
    parameters: int = 1000
    """What it claims, if it is the first anchor."""
    evaluation_seconds: float = 0.0
    generation: int = 0
    head: bytes = b""

    def __post_init__(self) -> None:
        self.key = Key(secrets.token_bytes(32))

    async def work(self, stay: bool = True) -> None:
        """Until the run finishes; or without `stay`, until the handshake is done."""
        backoff = Backoff(random.Random())
        while True:
            try:
                async with connect(self.invite) as connection:
                    return await self._converse(connection, stay)
            except (LostError, TryLaterError):
                await asyncio.sleep(backoff.next())

    async def _converse(self, connection: Connection, stay: bool) -> None:
        talk = Conversation(self.key, self.invite, Role("light"), connection.certificate)
        while True:
            match talk.receive(await connection.receive()):
                case pb.FromNode() as message:
                    await connection.send(message)
                case Prepare(genesis=None):
                    await connection.send(
                        talk.describe(Description(count=self.parameters, dtype="float32", digests={}))
                    )
                case Prepare(genesis=genesis) if genesis:
                    await connection.send(talk.ready(self.generation, self.head or genesis.head, 1))
                    if not stay:
                        return await connection.leave(logic.goodbye())
                case Task(finish=None) as task:
                    await connection.send(logic.report(task, await self._answer(task)))
                case Task():
                    return await connection.leave(logic.goodbye())

    async def _answer(self, task: Task) -> Work | None:
        if task.entries:
            self.generation, self.head = task.entries[-1].generation, task.entries[-1].head
        if not (round := task.round):
            return None
        seconds = self.evaluation_seconds * sum(map(round.cost, task.units))
        await asyncio.sleep(seconds)
        # The same on every client, so that audits pass.
        losses = (
            (round.sample(unit) + np.arange(round.cost(unit)) * (unit + 1)) % 97.0 for unit in task.units
        )
        return Work(
            [round.answer(unit, loss) for unit, loss in zip(task.units, losses, strict=True)], seconds
        )
