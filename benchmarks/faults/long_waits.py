"""Two things that take over a minute of real time: an evaluation longer than every time-out, and a silent link."""

import asyncio
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks.shared.commands import Shell, wait_for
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


def long_evaluation(shell: Shell) -> None:
    shell.write("slow.py", OBJECTIVE)
    shell.write("run.toml", 'objective = { use = "slow.py:Slow" }\nstop = { generations = 2 }')
    server = shell.serve("--no-anchor")
    shell.join(shell.invites(server)[1], "a", "--objective", "slow.py:Slow").succeed(2 * SECONDS)
    server.succeed()
    print(f"an evaluation of {SECONDS} s: the run finished, on {server.err.count('a joined')} connection")


async def silent_link(shell: Shell) -> None:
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
        print(f"a silent link: back after {time.monotonic() - start:.0f} s, {shell.node('a')['state']}")


async def main() -> None:
    with (
        tempfile.TemporaryDirectory() as one,
        tempfile.TemporaryDirectory() as other,
        Shell(Path(one)) as first,
        Shell(Path(other)) as second,
    ):
        await asyncio.gather(asyncio.to_thread(long_evaluation, first), silent_link(second))


if __name__ == "__main__":
    asyncio.run(main())
