"""What many tests share. The tests of the core import this without numba, gRPC or psutil."""

import asyncio
import ctypes
import io
import os
import re
import sys
from functools import wraps
from pathlib import Path

from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

ROOT = Path(__file__).parents[2]
UNDER_WINE = sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version")
# An objective that leaves a test the time to interfere.
SLOW = "dimensions = 40, noise = 0.01, wait = 0.002"


def fixed(strategy, separator=", "):
    """A strategy's keys, as `gradient` unless they name another, and with a fixed population unless they give one."""
    use = re.search(r"use = .(\w+)", strategy)
    population = {"vote": 256, "snake": 7, "cma": 8, "spsa": 16}.get(use and use[1], 32)
    keys = [strategy, "" if use else 'use = "gradient"']
    keys.append("" if "population" in strategy else f"population = {population}")
    return separator.join(filter(None, keys))


def run_text(generations=20, strategy="population = 16", objective="dimensions = 40, noise = 0.01", top=""):
    objective = objective if "use" in objective else f'use = "sphere", {objective}'
    stop = "converged = false" if generations is None else f"generations = {generations}"
    stop = "" if "stop" in top else f"stop = {{ {stop} }}"
    return f'name = "run"\nseed = 3\nobjective = {{ {objective} }}\nstrategy = {{ {fixed(strategy)} }}\n{stop}\n{top}\n'


def blocks(page, language):
    """The blocks of code in one language, on a page of the manual."""
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def alone(text, folder=Path()):
    """The head and the digest of a run with no swarm at all."""
    run = RunFile.parse(text, folder)
    solo = InProcessRun.of(run).run(run.stop)
    return solo.search.head.hex(), solo.parameters.digest()


def run_with_restarts(swarm, rng):
    """Play a virtual swarm to its end, crashing its coordinator every few seconds. Returns how often."""
    hub, restarts = swarm.coordinator, 0
    while not swarm.run(until=swarm.clock.now + rng.uniform(3, 12)):
        if not hub.core.outcome:
            hub.crash(silently=False)
            swarm.run(until=swarm.clock.now + 1)
            hub.start()
            restarts += 1
        assert restarts < 1000
    return restarts


def play(text, scenario, seconds=1e5):
    from seedswarm_harness.virtual.swarm import VirtualSwarm

    swarm = VirtualSwarm(RunFile.parse(text), scenario)
    assert swarm.run(seconds), "the run did not finish"
    return swarm.result()


def events(swarm):
    """What a virtual swarm's coordinator has logged."""
    return [line for (line,) in swarm.coordinator.folder.store.db.execute("SELECT text FROM events")]


def by_name(result):
    return {node["name"]: node for node in result["nodes"]}


def refusal(command):
    """The one line with which a command fails."""
    assert command.wait() == 1, command.err
    assert "Traceback" not in command.err
    (line,) = [line for line in command.err.splitlines() if line.startswith("error: ")]
    assert command.err.endswith(line + "\n")
    return line


def customised(shell, code):
    """The environment in which a command, and each Python that it starts, first runs `code`."""
    shell.write("site/sitecustomize.py", code)
    return {"PYTHONPATH": os.pathsep.join(filter(None, ["site", shell.env.get("PYTHONPATH")]))}


def shorten_roll_call(shell):
    """Spare a folder from another machine most of its wait for members that no test starts."""
    shell.env |= customised(shell, "from seedswarm.core import limits; limits.MAX_BACKOFF_SECONDS = 0.5")


def alive(pid):
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def exported(objective, params, suffix):
    objective.export(params, file := io.BytesIO(), suffix)
    return io.BytesIO(file.getvalue())


def in_loop(test):
    @wraps(test)
    def run(*args, **keys):
        asyncio.run(test(*args, **keys))

    return run
