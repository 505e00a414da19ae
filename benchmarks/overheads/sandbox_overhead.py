"""The pace of a node whose kit runs in the sandbox, beside the same node with --unconfined.

Each objective computes for about 100 ms. The two nodes of a pair take turns, a generation or two at a time, so that a
machine whose speed drifts treats them alike. It needs Linux.

Target: the sandbox costs at most 3%.
"""

import os
import statistics
import string
import sys
import time
import timeit
from itertools import pairwise
from pathlib import Path

from benchmarks.shared import options
from benchmarks.shared.commands import Shell, wait_for
from benchmarks.shared.targets import require
from seedswarm_coordinator.hub.store import HubStore

LIMIT = 1.03
CLASS = """
class Busy:
    def initial(self, seed):
        return [1.0] * 30

    def loss(self, params, sample):
        sum(range({count}))
        return float(params @ params)
"""
SCRIPT = """
from pathlib import Path
Path("input").write_text(input())
sum(range({count}))
print("loss =", float(Path("input").read_text().split()[0][2:]) ** 2)
"""
SHELL = """
read line; echo "$line" > input
awk -F '[= ]' '{{ for (i = 0; i < {count} / 2.5; i++) s += i; print "loss =", $2 * $2 }}' input | tail -n 1
"""
# With few parameters, probes would repeat, and their losses would be reused.
RANGES = ", ".join(f"{name} = {{{{ min = -1, max = 2 }}}}" for name in string.ascii_lowercase)
COMMAND = f'use = "command", program = "{{}}", parameters = {{{{ {RANGES} }}}}'
OBJECTIVES = {
    "a Python class": ("busy.py", CLASS, 'use = "busy.py:Busy"'),
    "a Python program": ("busy.py", SCRIPT, COMMAND.format("python3 busy.py")),
    "a shell script": ("busy.sh", SHELL, COMMAND.format("sh busy.sh")),
}
RUN = """
objective = {{ {} }}
strategy = {{ use = "gradient", population = 8 }}
stop = {{ converged = false }}
"""


def count_for(seconds: float) -> int:
    return round(10**7 * seconds / min(timeit.repeat(lambda: sum(range(10**7)), number=1)))


def begin(shell: Shell, file: str, code: str, objective: str, *words: str) -> None:
    shell.env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), shell.env["PATH"]])
    shell.write(file, code)
    shell.write("run.toml", RUN.format(objective))
    shell.run("pack", "run.toml")
    shell.join(shell.invites(shell.serve("--no-anchor"))[1], "node", "--kit", "run.kit", "--yes", *words)
    wait_for(lambda: shell.status()["generation"])
    take_turn(shell)


def take_turn(shell: Shell) -> None:
    """Let the run make a generation or two, and wait until it has paused."""
    with HubStore.existing(shell.folder / "run") as store:
        store.set_notes(paused=False)
        time.sleep(1.2)
        store.set_notes(paused=True)
        time.sleep(1.6)


def paces(shell: Shell) -> list[float]:
    """The seconds of an evaluation in each generation, by the coordinator's clock, which stops during a pause."""
    query = "SELECT seconds, evaluations FROM moments JOIN records USING (generation) ORDER BY generation"
    with HubStore.existing(shell.folder / "run") as store:
        rows = store.db.execute(query).fetchall()[2:]
    return [(after - before) / count for (before, _), (after, count) in pairwise(rows)]


def main(rounds: int) -> None:
    count, worst = count_for(0.085), 0.0
    print(f"{'median ms an evaluation':<24}{'unconfined':>11}{'confined':>10}{'ratio':>7}")
    for name, (file, code, objective) in OBJECTIVES.items():
        with Shell.temporary() as first, Shell.temporary() as second:
            pair = [first, second]
            for shell, words in zip(pair, (["--unconfined"], []), strict=True):
                begin(shell, file, code.format(count=count), objective, *words)
            for shell in pair * rounds:
                take_turn(shell)
            free, confined = (statistics.median(paces(shell)) for shell in pair)
        print(f"{name:<24}{1e3 * free:>11.1f}{1e3 * confined:>10.1f}{confined / free:>7.3f}", flush=True)
        worst = max(worst, confined / free)
    require(cost=worst <= LIMIT)


PARTS = [main]
OPTIONS = [options.count("--rounds", 20, "The turns that each node takes.", least=2)]
