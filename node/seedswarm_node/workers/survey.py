"""Builds an objective once, in a process of its own, to see what it is."""

from __future__ import annotations

from seedswarm.core.chain.genesis import Proposal
from seedswarm.objectives.compare import Survey
from seedswarm.objectives.local import Local
from seedswarm_node.workers import messages
from seedswarm_node.workers.process import Process
from seedswarm_node.workers.slot import setting_up


async def survey_here(local: Local, proposal: Proposal) -> Survey:
    worker = await Process.spawn(1, polite=False)
    try:
        with setting_up(worker):
            return (await worker.build(messages.Build(proposal, local, surveys=True))).survey
    finally:
        await worker.end()
