"""Add this version's models and folders to this folder, at a release. Never change those of a version that is out.

Run it with scripts/bench on PYTHONPATH.
"""

import json
import tempfile
import zipfile
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from commands import Shell
from seedswarm import __version__, minimize
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.runs.seeds_file import SeedsFile
from seedswarm.search.stopping import Stop

SPHERE = 'use = "sphere"\ndimensions = 101'
RUNS = {
    "gradient": (f'{SPHERE}\ndtype = "float32"', "population = 6\nweight_decay = 0.01"),
    "vote": ('use = "rosenbrock"\ndimensions = 5', ""),
    "subspace": (SPHERE, "dimensions = 5"),
    "snake": (f'{SPHERE}\ndtype = "float32"', "refit = 1"),
    "cma": ('use = "rastrigin"\ndimensions = 4', ""),
}
RUN = 'objective = { use = "sphere", dimensions = 40 }\nstop = { generations = 70 }\n'


def folders():
    """A run's and a trusted node's, with its snapshot. Their keys protect nothing."""
    with tempfile.TemporaryDirectory() as folder, Shell(Path(folder)) as shell:
        shell.write("run.toml", RUN)
        server = shell.serve("--wait-for", 1)
        shell.join(shell.invites(server)[0], "node").succeed()
        server.succeed()
        with zipfile.ZipFile(
            Path(__file__).with_name(f"{__version__}-folders.zip"), "x", zipfile.ZIP_DEFLATED
        ) as archive:
            for path in sorted(shell.folder.rglob("*")):
                if (name := path.relative_to(folder)).parts[0] in ("run.toml", "run", "node"):
                    archive.write(path, name)


def models():
    index = Path(__file__).with_name("digests.json")
    digests = json.loads(index.read_text()) if index.exists() else {}
    for use, (objective, settings) in RUNS.items():
        text = f'seed = 1\n[objective]\n{objective}\n[strategy]\nuse = "{use}"\n{settings}'
        solo = InProcessRun.of(RunFile.parse(text, name=use)).run(
            Stop(generations=200 if use == "cma" else 20)
        )
        model = SeedsFile.of_steps(
            solo.search.genesis, (record.step for record in solo.records), solo.search.head
        )
        name = f"{__version__}-{use}.seeds"
        digests[name] = solo.parameters.digest()
        replace(model, digest=digests[name]).save(index.with_name(name))
    result = minimize(lambda x: abs(x - 0.5).sum(), [0.0] * 5, sigma=0.1, learning_rate=1e-3, maxiter=3)
    result.save(index.with_name(f"{__version__}-detour.seeds"))
    digests[f"{__version__}-detour.seeds"] = sha256(result.x.tobytes()).hexdigest()
    index.write_text(json.dumps(digests, indent=2) + "\n")


if __name__ == "__main__":
    folders()
    models()
