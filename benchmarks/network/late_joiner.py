"""How long a new node on dial-up takes to join a run of 10,000 generations and 200,000 parameters.

The run's strategy is `vote`.

Target: the node ends on the run's parameters.
"""

import asyncio
import time
from dataclasses import replace

from benchmarks.shared import histories
from benchmarks.shared.commands import Shell
from benchmarks.shared.targets import require
from seedswarm.core.wire.invites import Invite, split_address
from seedswarm.runs.runfile import RunFile
from seedswarm_harness import Link, Proxy

GENERATIONS = 10_000
# Few children make the history quickly. A record has the same size, and a step the same cost, with 256.
RUN = f"""
objective = {{ use = "sphere", dimensions = 200_000, dtype = "float32" }}
stop = {{ generations = {GENERATIONS + 1} }}
[strategy]
use = "vote"
population = 3
ballots = 1
runoff = false
sigma = 1e-4
adapt = false
"""


def make_history(shell: Shell) -> int:
    """Returns how many of the steps move the parameters."""
    shell.write("run.toml", RUN)
    run = RunFile.read(shell.folder / "run.toml")
    solo = histories.solve(shell.folder / "run", run, GENERATIONS)
    return sum(record.step[0] > 1 for record in solo.records)


async def join(shell: Shell, invite: Invite) -> None:
    async with Proxy(split_address(shell.address), Link.parse("dialup")) as proxy:
        start = time.monotonic()
        node = shell.join(replace(invite, addresses=(proxy.address,)).encode(), "fresh")
        await asyncio.to_thread(node.succeed)
        print(
            f"{time.monotonic() - start:.1f} s from the command's start until it had replayed all, worked one more"
        )
        print(f"generation and left; it received {proxy.bytes_down:,} bytes and sent {proxy.bytes_up:,}")


def main() -> None:
    with Shell.temporary() as shell:
        print(f"{make_history(shell):,} of {GENERATIONS:,} steps move the parameters", flush=True)
        server = shell.serve("--wait-for", 1)
        asyncio.run(join(shell, Invite.decode(shell.invites(server)[0])))
        server.succeed()
        require(same_parameters=shell.node("fresh")["digest"] == shell.status()["digest"])


PARTS = [main]
