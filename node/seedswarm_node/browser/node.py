"""A node in a tab. static/node_worker.js starts it, and passes what it says on to the page."""

from __future__ import annotations

import asyncio
import logging
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import Any

from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.conversation import Prepare
from seedswarm.core.errors import RefusedError, UserError
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import Invite
from seedswarm.kits.unpack import Kit
from seedswarm.util import tab
from seedswarm.util.tasks import stop
from seedswarm_node.browser import kit, websocket
from seedswarm_node.browser.display import Display
from seedswarm_node.browser.keeping import Keeper
from seedswarm_node.browser.sandbox import Sandboxed
from seedswarm_node.client import Client
from seedswarm_node.connection import Connection
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder

FOLDER = Path("/node")
SHOW_SECONDS = 0.5


class TabClient(Client):
    """A client with a WebSocket and no peers. It runs only the kit that its volunteer has pressed Start for."""

    def __init__(self, invite: Invite, folder: NodeFolder, agreed: Kit, orders: dict[str, Any]) -> None:
        engine = Engine(folder, invite.run, agreed.local, orders["cores"], spawn=Sandboxed.spawn)
        super().__init__(invite, folder, orders["name"] or folder.anonymous_name, engine)
        self._kit, self._origin = agreed, orders["origin"]

    def connect(self) -> AbstractAsyncContextManager[Connection]:
        return websocket.connect(self._invite.addresses[0], self._origin)

    async def agree(self, prepare: Prepare) -> None:
        if self._kit.digest not in prepare.kits[:1]:
            raise UserError("the run now has another kit than the one that this tab's volunteer agreed to")

    async def catch_up(self, genesis: Genesis, addresses: list[str], alone: bool = False) -> None:
        """A tab cannot dial a peer, and is told of none."""


async def main(given: Any) -> Any:
    """Work until the run ends, the hub refuses or the volunteer pauses. Returns an `Ending` of tab_types.d.ts."""
    orders = given.to_py()
    invite = Invite((orders["address"],), bytes.fromhex(orders["run"]), bytes.fromhex(orders["secret"]))
    try:
        with Keeper.opened(FOLDER, invite.run, bytes(orders["key"]), orders["folder"]) as keeper:
            client = TabClient(invite, keeper.folder, kit.unpack(bytes(orders["kit"])), orders)
            ending = await _work(client, keeper)
    except RefusedError as error:
        ending = {"kind": "refused", "code": pb.Notice.Code.Name(error.code), "text": error.reason}  # type: ignore[arg-type]
    except UserError as error:
        ending = {"kind": "failed", "text": str(error)}
    return tab.converted(ending)


async def _work(client: TabClient, keeper: Keeper) -> dict[str, str]:
    display, now = Display(client.engine.status, client.role.name), asyncio.get_running_loop().time
    logging.getLogger("seedswarm").addHandler(display)
    work, paused = asyncio.create_task(client.run()), asyncio.ensure_future(tab.host().paused)
    try:
        while not (work.done() or paused.done()):
            tab.call("show", display.reading(now()))
            keeper.save_if_due(now())
            await asyncio.wait([work, paused], timeout=SHOW_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await stop(work)
        tab.call("show", display.reading(now()))
        keeper.save()
    if work.cancelled():
        return {"kind": "paused"}
    return {"kind": "finished", "text": work.result().reason, "digest": work.result().digest}
