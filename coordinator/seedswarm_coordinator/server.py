"""The coordinator's I/O: a hub's server that also dials peers back, to check their addresses."""

from __future__ import annotations

import asyncio
import random
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial

from seedswarm.core.chain.signing import kits_statement
from seedswarm.core.limits import HANDSHAKE_SECONDS, MAX_SIGNED_KITS
from seedswarm.kits import own_kits
from seedswarm.network import tls
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.keys import Key
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.hub.output import Output
from seedswarm_coordinator.hub.server import HubServer
from seedswarm_coordinator.logic import Coordinator


class Server(HubServer[Coordinator]):
    def __init__(self, run: RunFile, folder: RunFolder, owner: Key | None = None) -> None:
        """Set up the coordinator. With the `owner`'s key, nodes may stay on for the owner's next run."""
        series, now = owner and owner.series(run.proposal.use), asyncio.get_running_loop().time()
        identity = tls.Identity.create(folder.key, series, folder.key.public)
        core = Coordinator(run, folder.key, identity.certificate, folder.saved(), random.SystemRandom(), now)
        core.gate.series = series
        super().__init__(core, folder, identity)
        self._adopt = partial(folder.adopt, run)
        self.working = asyncio.Event()
        """Set once the first node is ready to work."""
        self.on_signed: Callable[[], None] = lambda: None
        """Called when the chain has begun or grown, and that is on disk."""
        self.served_kits: list[bytes] = []
        """The digest of any kit that the page serves. It is signed first, since a tab runs no other."""
        self._kits = b""
        self._dials: set[asyncio.Task[None]] = set()

    @asynccontextmanager
    async def listening(self, address: str) -> AsyncIterator[int]:
        """Listen, and only then write the run to its folder, so that a busy port leaves the folder as it was."""
        async with super().listening(address) as port:
            self._adopt()
            yield port

    def _prepare_welcome(self) -> None:
        super()._prepare_welcome()
        kits = b"".join(list(dict.fromkeys(self.served_kits + own_kits.digests()))[:MAX_SIGNED_KITS])
        if self._kits != kits:
            self._kits, self.core.bulletin.kits = kits, kits + self._folder.key.sign(kits_statement(kits))

    async def _carry_out(self, output: Output) -> None:
        await super()._carry_out(output)
        if output.changes.signs:
            self.on_signed()
        if self.core.dispatcher.nodes:
            self.working.set()
        for dial in output.dials:
            task = asyncio.create_task(self._dial(*dial))
            self._dials.add(task)
            task.add_done_callback(self._dials.discard)

    async def _dial(self, stream: int, address: str, key: bytes) -> None:
        with self.calling():
            try:
                certificate, _ = await asyncio.wait_for(tls.fetch_certificate(address), HANDSHAKE_SECONDS)
            except OSError:
                certificate = None
            # The other end chooses whether to show a certificate at all.
            self.core.dialled(stream, tls.vouched(certificate or b"", key))
