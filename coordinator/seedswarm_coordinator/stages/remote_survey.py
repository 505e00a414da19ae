"""Has an anchor on another machine build the objective, for an amendment where the coordinator cannot."""

from __future__ import annotations

import asyncio
import time
from contextlib import AbstractAsyncContextManager, suppress

from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import LostError, ProtocolError, UserError
from seedswarm.core.wire import bounds, codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.invites import secret_hash
from seedswarm.network import streams, tls
from seedswarm.objectives.compare import Survey
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.hub.output import RefusalError
from seedswarm_coordinator.hub.roster import Roster
from seedswarm_coordinator.idle_listener import holding
from seedswarm_coordinator.logic import survey_in


class RemoteSurveyor:
    """Waits at the coordinator's address for an anchor, or for a node with an anchor's invite. It enrols nobody.

    All other nodes are told to try later.
    """

    def __init__(self, folder: RunFolder) -> None:
        self._run, self._identity = folder.key.public, tls.Identity.create(folder.key)
        self._store, self._roster = folder.store, Roster(folder.store.members(), check=True)
        self._anchor: asyncio.Future[tuple[str, streams.Stream]] = asyncio.get_running_loop().create_future()

    def listening(self, address: str) -> AbstractAsyncContextManager[int]:
        return holding(address, self._identity, self._greet, "the run is being amended")

    async def survey(self, proposal: Proposal) -> Survey:
        name, stream = await self._anchor
        welcome = pb.Welcome(proposal=proposal.model_dump_json().encode())
        try:
            await stream.send(pb.FromCoordinator(welcome=welcome))
            bounds.check(reply := await stream.receive())
            if reply.HasField("ready"):
                return survey_in(reply.ready)
            cause = codec.reason(reply.goodbye.error) or "it left"
        except (LostError, ProtocolError) as error:
            cause = str(error)
        raise UserError(f"the anchor {name} could not build the objective: {cause}")

    async def _greet(self, stream: streams.Stream) -> bool:
        hello = await stream.greet(self._run, self._identity.certificate)
        with suppress(RefusalError):
            if not self._anchor.done() and (name := self._anchor_name(hello)):
                self._anchor.set_result((name, stream))
                return True
        return False

    def _anchor_name(self, hello: pb.Hello) -> str | None:
        """The node's name, if the coordinator would take it for an anchor. Raises RefusalError."""
        roster = self._roster
        roster.invites = self._store.controls().invites
        terms = roster.invites.get(secret_hash(hello.secret))
        member = roster.admit(hello.key, terms, hello.name, False, time.time())
        return member.name if member.is_anchor and member not in roster.fallen_anchors() else None
