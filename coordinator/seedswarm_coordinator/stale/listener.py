"""Calls the roll while no run is served, for an amendment: that is signed before the coordinator starts."""

from __future__ import annotations

import asyncio
import logging
from contextlib import suppress

from seedswarm.core.errors import printable
from seedswarm.core.limits import MAX_NAME_BYTES
from seedswarm.network import streams, tls
from seedswarm.storage.archive import Tip
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.idle_listener import holding
from seedswarm_coordinator.stale.finding import Finding
from seedswarm_coordinator.stale.roll_call import RollCall

log = logging.getLogger("seedswarm")


async def call_roll(folder: RunFolder, roll_call: RollCall, address: str) -> None:
    """Listen until `roll_call` closes. Raises UserError if a member shows that the folder is stale."""
    if not roll_call.is_open:
        return
    identity, chain, now = tls.Identity.create(folder.key), folder.chain(), asyncio.get_running_loop().time
    findings: list[Finding] = []
    called = asyncio.Event()

    async def hear(stream: streams.Stream) -> bool:
        hello = await stream.greet_member(chain.run, identity.certificate)
        witness = f"{printable(hello.name, MAX_NAME_BYTES)} holds"
        if finding := chain.compare(Tip.read(hello.tip, chain.run), witness):
            findings.append(finding)
        roll_call.heard(hello.key.hex())
        called.set()
        return True

    async with holding(address, identity, hear, "the run is being amended"):
        log.info("%s", roll_call.situation)
        roll_call.advance(now())
        while roll_call.is_open and not findings:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(roll_call.deadline):
                    await called.wait()
            called.clear()
            roll_call.advance(now())
    if findings:
        folder.refuse(findings[0])
