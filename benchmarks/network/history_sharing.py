"""What the coordinator sends to 20 new nodes, while 3 peers share the run's 5 MB of history.

Extra: digits
"""

import asyncio
from dataclasses import dataclass, replace

from benchmarks.shared import histories
from benchmarks.shared.commands import Shell, free_address, wait_for
from seedswarm.core.wire.invites import Invite, split_address
from seedswarm.runs.runfile import RunFile
from seedswarm_harness import Proxy

# Projected gradients make wide steps quickly: 4 kB each.
RUN = """
objective = {{ use = "classify", dataset = "digits" }}
strategy = {{ probes = "backprop", population = 4096 }}
stop = {{ generations = {generations} }}
"""


@dataclass(frozen=True)
class Result:
    history_bytes: int
    sent_bytes: int
    """By the coordinator to all joiners together, handshakes and one more generation included."""
    digests: set[str]


async def measure(shell: Shell, generations: int, joiners: int, sharers: int) -> Result:
    shell.write("run.toml", RUN.format(generations=generations + 1))
    run = RunFile.read(shell.folder / "run.toml")
    solo = histories.solve(shell.folder / "run", run, generations)
    server = shell.serve("--wait-for", sharers + joiners)
    (invite,) = shell.invites(server)
    nodes = [
        shell.join(invite, f"peer-{number}", "--share", free_address(), "--share-rate", "2MB/s")
        for number in range(sharers)
    ]
    wait_for(lambda: server.err.count("shares the history") == sharers)
    async with Proxy(split_address(shell.address)) as proxy:
        counted = replace(Invite.decode(invite), addresses=(proxy.address,)).encode()
        nodes += [shell.join(counted, f"node-{number}") for number in range(joiners)]
        for command in (*nodes, server):
            await asyncio.to_thread(command.succeed, 600)
    digests = {node["digest"] for node in shell.status()["nodes"]}
    return Result(sum(len(record.step) for record in solo.records), proxy.bytes_down, digests)


def main() -> None:
    with Shell.temporary() as shell:
        found = asyncio.run(measure(shell, 1250, joiners := 20, 3))
    share = found.sent_bytes / (joiners * found.history_bytes)
    print(f"{found.history_bytes:,} bytes of history, for each of {joiners} joiners")
    print(f"the coordinator sent them {found.sent_bytes:,} bytes in all: {share:.2%} of what they needed")
    print(f"they ended on {len(found.digests)} digest")


PARTS = [main]
