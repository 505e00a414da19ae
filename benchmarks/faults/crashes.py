"""Whether 100 `kill -9`s and a full disk change a real run's result.

The coordinator and the nodes are killed at random moments. The full disk is a small tmpfs, which needs root on Linux;
without that, it is left out.

Target: the chain's head and every node's digest are those of an undisturbed run.
"""

import contextlib
import os
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.shared import options
from benchmarks.shared.commands import Command, Shell, wait_for
from benchmarks.shared.targets import require
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

RUN = """
objective = {{ use = "sphere", dimensions = 500, noise = 0.01, wait = {wait} }}
strategy = {{ use = "gradient", population = 16 }}
stop = {{ generations = {generations} }}
"""


@contextlib.contextmanager
def small_disk(path: Path) -> Iterator[None]:
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", path], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", path], check=True)


def fill(shell: Shell, disk: Path, server: Command) -> None:
    """The run's folder and the nodes' are all on this disk."""
    shell.wait_generations(3)
    with contextlib.suppress(OSError), (disk / "filler").open("wb", buffering=0) as filler:
        while filler.write(bytes(4096)):
            pass
    wait_for(lambda: "the run waits" in server.err)
    time.sleep(3)
    (disk / "filler").unlink()
    shell.wait_generations(3)


def main(kills: int) -> None:
    rng = random.Random(0)
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        disk, root = folder / "disk", os.geteuid() == 0
        disk.mkdir()
        if root:
            stack.enter_context(small_disk(disk))
        shell = stack.enter_context(Shell(folder))
        (folder / "run").symlink_to(disk / "run")
        (disk / "run").mkdir()
        shell.write("run.toml", RUN.format(wait=0.002, generations=10**6))
        running = {"serve": shell.serve()}
        (invite,) = shell.invites(running["serve"])

        def start(name: str) -> Command:
            return shell.serve() if name == "serve" else shell.join(invite, f"disk/{name}")

        running |= {name: start(name) for name in "ab"}
        if root:
            wait_for(
                lambda: (
                    len(shell.status()["nodes"]) == 3
                    and all(n["evaluations"] for n in shell.status()["nodes"])
                )
            )
            fill(shell, disk, running["serve"])
        victims, moved = rng.choices(list(running), k=kills), 0
        for name in victims:
            before = shell.status()["generation"]
            time.sleep(rng.uniform(0, 6))
            moved += shell.status()["generation"] > before
            if running[name].process.poll() is not None:
                raise SystemExit(f"{name} ended by itself:\n{running[name].err}")
            running[name].kill()
            running[name] = start(name)
        running["serve"].kill()
        generations = shell.status()["generation"] + 20
        shell.write("run.toml", RUN.format(wait=0.002, generations=generations))
        running["serve"] = shell.serve("--wait-for", 2)
        outputs = [command.succeed() for command in running.values()]
        head = shell.status()["head"]
    run = RunFile.parse(RUN.format(wait=0.002, generations=generations))
    solo = InProcessRun.of(run).run(run.stop)
    same = head == solo.search.head.hex() and all(solo.parameters.digest() in output for output in outputs)
    print(
        f"{kills} kills, {victims.count('serve')} of the coordinator; the run was moving before {moved} of them"
    )
    print(f"full disk: {'yes' if root else 'left out'}; {generations:,} generations")
    print("head and every node's digest:", "those of an undisturbed run" if same else "DIFFERENT")
    require(same_result=same)


PARTS = [main]
OPTIONS = [options.count("--kills", 100, "They are about three seconds apart.")]
