"""`join --stay`: finds the next run of a series, at the addresses of the first."""

from __future__ import annotations

import asyncio
import random
from contextlib import suppress
from dataclasses import replace

from seedswarm.core.errors import LostError
from seedswarm.core.wire.invites import Invite
from seedswarm.network import tls
from seedswarm_node.dialling import reach

LOOK_SECONDS = 3.0


async def next_run(invite: Invite, series: bytes, done: bytes) -> Invite:
    """Wait for the next run of a series, and return an invite to it.

    `done` is the certificate of a coordinator that has no more work for this node. Each start makes a new
    one.
    """
    while True:
        await asyncio.sleep(LOOK_SECONDS * random.uniform(0.5, 1))
        for found in asyncio.as_completed(map(reach, invite.addresses)):
            with suppress(LostError):
                _, certificate, _ = await found
                if certificate != done and (run := tls.run_in_series(certificate, series)):
                    return replace(invite.without_secret(), run=run)
