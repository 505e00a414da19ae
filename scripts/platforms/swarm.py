"""A Windows node under Wine and an Arm node under qemu work beside a Linux one, with each kind of step.

    .venv/bin/python scripts/platforms/swarm.py FOLDER

It first installs those two in FOLDER, if they are not there, and fails unless all are trusted and end on one digest.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.shared.commands import Shell, wait_for

HERE = Path(__file__).parent
SEARCHES = {
    "gradient": 'use = "gradient", population = 32',
    "cma": 'use = "cma", population = 32',
    "rank-one": 'use = "gradient", noise = "rank-one", population = 32',
}
# Nodes compare digests at generation 64. Under qemu, compiling the kernels takes minutes.
GENERATIONS, PATIENCE_SECONDS = 70, 1200


def installed(folder: Path, script: str) -> str:
    if not (python := folder / script / "python").exists():
        subprocess.run([HERE / script, folder / script], check=True)
    return str(python)


def play(shell: Shell, strategy: str, pythons: dict[str, str]) -> bool:
    text = f'objective = {{ use = "layer.py:Layer" }}\nstrategy = {{ {strategy} }}\n'
    shell.write("layer.py", (HERE / "layer.py").read_text())
    shell.write("run.toml", f"{text}stop = {{ converged = false }}")
    first = shell.serve("--wait-for", len(pythons))
    (invite,) = shell.invites(first)
    nodes = {
        name: shell.join(invite, name, "--objective", "layer.py:Layer", python=python)
        for name, python in pythons.items()
    }

    def all_have_worked() -> bool:
        for name, node in nodes.items():
            if node.process.poll() is not None:
                sys.exit(f"{name} has stopped:\n{node.err}")
        return shell.status()["generation"] >= GENERATIONS and all(
            shell.node(name)["checked"] for name in nodes
        )

    # The run gets its end only now, so that a slow node cannot miss it.
    wait_for(all_have_worked, PATIENCE_SECONDS)
    first.process.terminate()
    first.wait()
    shell.write("run.toml", f"{text}stop = {{ generations = {shell.status()['generation'] + 10} }}")
    last = shell.serve("--wait-for", len(pythons))
    last.succeed(PATIENCE_SECONDS)
    run, sound = shell.status(), True
    print(f"  anchor   generation {run['generation']:,}, digest {run['digest'][:12]}")
    for name, node in nodes.items():
        member, (digest,) = shell.node(name), re.findall(r"^digest +(\w+)", node.succeed(), re.MULTILINE)
        print(
            f"  {name:<8} {member['state']}, {member['checked']:,} checked evaluations, digest {digest[:12]}"
        )
        # A node that had to rebuild its parameters went astray on the way.
        sound &= (member["state"], digest) == ("trusted", run["digest"]) and "rebuilding" not in node.err
    return sound


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    folder, failed = Path(sys.argv[1]).absolute(), []
    pythons = {"linux": sys.executable, "windows": installed(folder, "wine"), "arm": installed(folder, "arm")}
    for name, strategy in SEARCHES.items():
        print(name, flush=True)
        with tempfile.TemporaryDirectory() as path, Shell(Path(path)) as shell:
            failed += [] if play(shell, strategy, pythons) else [name]
    if failed:
        sys.exit(f"the nodes did not agree with {', '.join(failed)}")


if __name__ == "__main__":
    main()
