"""The evaluations that are made twice when a real coordinator is stopped or killed in mid-generation.

The objective waits half a second.

Target: the chain's head is that of an undisturbed run.
"""

import random
import time
from collections import Counter

from benchmarks.shared import options
from benchmarks.shared.commands import Shell, wait_for
from benchmarks.shared.targets import require
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

OBJECTIVE = """
import hashlib, os, time

class Slow:
    def initial(self, seed):
        return [0.0] * 30

    def loss(self, params, sample):
        if log := os.environ.get("EVALUATIONS"):
            time.sleep({seconds})
            with open(log, "a") as file:
                print(hashlib.md5(params.tobytes()).hexdigest(), sample, file=file)
        return float((params - 1) @ (params - 1))
"""
RUN = """
objective = {{ use = "slow.py:Slow" }}
strategy = {{ use = "gradient", population = 32 }}
trust = {{ check = false }}
stop = {{ generations = {generations} }}
"""


def disturbed(shell: Shell, stops: int, seconds: float) -> tuple[int, int, bool]:
    """The evaluations that were finished, those of them that repeated one, and whether the head is the right one."""
    rng, log = random.Random(0), shell.folder / "evaluations.txt"
    log.touch()
    shell.env["EVALUATIONS"] = str(log)
    shell.write("slow.py", OBJECTIVE.format(seconds=seconds))
    shell.write("run.toml", RUN.format(generations=10**6))
    server = shell.serve("--workers", 1)
    (invite,) = shell.invites(server)
    nodes = [shell.join(invite, name, "--objective", "slow.py:Slow") for name in "ab"]
    for stop in range(stops):
        wait_for(lambda server=server: server.err.count(" joined") >= 3)
        time.sleep(rng.uniform(2, 8) * seconds)
        server.process.kill() if stop % 2 else server.process.terminate()
        server.wait()
        if stop == stops - 1:
            shell.write("run.toml", RUN.format(generations=shell.status()["generation"] + 1))
        server = shell.serve("--workers", 1)
    for command in (server, *nodes):
        command.succeed()
    run, counts = RunFile.read(shell.folder / "run.toml"), Counter(log.read_text().splitlines())
    same = shell.status()["head"] == InProcessRun.of(run).run(run.stop).search.head.hex()
    return counts.total(), counts.total() - len(counts), same


def main(stops: int) -> None:
    with Shell.temporary() as shell:
        finished, repeated, same = disturbed(shell, stops, seconds=0.5)
    print(f"{stops} stops, by SIGTERM and SIGKILL in turn: {repeated} of {finished} evaluations were repeats")
    print("head:", "that of an undisturbed run" if same else "DIFFERENT")
    require(same_result=same)


PARTS = [main]
OPTIONS = [options.count("--stops", 20, "By SIGTERM and SIGKILL in turn.")]
