"""Whether a real run outlasts an evaluation that is longer than every time-out, and a link that goes silent.

Target: the slow node keeps its connection, and the one that was cut off comes back trusted.
"""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from benchmarks.shared.commands import Shell, wait_for
from benchmarks.shared.targets import require
from seedswarm.core.limits import HANDSHAKE_SECONDS, KEEPALIVE_SECONDS, KEEPALIVE_TIMEOUT_SECONDS
from seedswarm.core.wire.invites import Invite, split_address
from seedswarm_harness import Proxy

SECONDS = int(HANDSHAKE_SECONDS + KEEPALIVE_SECONDS + KEEPALIVE_TIMEOUT_SECONDS + 10)
OBJECTIVE = f"""
import os, time

class Slow:
    def initial(self, seed):
        return [1.0, 2.0]

    def loss(self, params, sample):
        if not os.path.exists(mark := __file__ + ".waited"):
            open(mark, "w").close()
            time.sleep({SECONDS})
        return params @ params
"""


def long_evaluation(shell: Shell) -> int:
    """Returns how many connections the node needed."""
    shell.write("slow.py", OBJECTIVE)
    shell.write("run.toml", 'objective = { use = "slow.py:Slow" }\nstop = { generations = 2 }')
    server = shell.serve("--no-anchor")
    shell.join(shell.invites(server)[1], "a", "--objective", "slow.py:Slow").succeed(2 * SECONDS)
    server.succeed()
    connections = server.err.count("a joined")
    print(f"an evaluation of {SECONDS} s: the run finished, on {connections} connection")
    return connections


async def silent_link(shell: Shell) -> str:
    """Returns the node's standing once it is back."""
    shell.write("run.toml", 'objective = { use = "sphere", wait = 0.05 }\nstop.converged = false')
    server = shell.serve()
    invite = Invite.decode((await asyncio.to_thread(shell.invites, server))[0])
    async with Proxy(split_address(shell.address)) as proxy:
        node = shell.join(replace(invite, addresses=(proxy.address,)).encode(), "a")
        await asyncio.to_thread(wait_for, lambda: "a is now trusted" in server.err)
        start = time.monotonic()
        proxy.black_hole()
        await asyncio.sleep(5)
        proxy.heal()
        await asyncio.to_thread(wait_for, lambda: node.err.count("joined") == 2)
        state = shell.node("a")["state"]
        print(f"a silent link: back after {time.monotonic() - start:.0f} s, {state}")
        return state


def main() -> None:
    with Shell.temporary() as first, Shell.temporary() as second, ThreadPoolExecutor() as pool:
        connections = pool.submit(long_evaluation, first)
        state = asyncio.run(silent_link(second))
        require(one_connection=connections.result() == 1, still_trusted=state == "trusted")


PARTS = [main]
