"""Add this version's models and folders to this folder, at a release. Never change those of a version that is out.

Run it with tests on PYTHONPATH.
"""

import json
import tempfile
import zipfile
from dataclasses import replace
from hashlib import sha256
from pathlib import Path

from benchmarks.shared.commands import Shell
from seedswarm import __version__, minimize
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.rounds import Budget
from seedswarm.search.stopping import Stop
from seedswarm.storage.seeds_file import SeedsFile
from support.staging import Run

SPHERE = 'use = "sphere"\ndimensions = 101'
RUNS = {
    "gradient": (f'{SPHERE}\ndtype = "float32"', "population = 6\nweight_decay = 0.01"),
    "vote": ('use = "rosenbrock"\ndimensions = 5', ""),
    "subspace": (SPHERE, "dimensions = 5"),
    "snake": (f'{SPHERE}\ndtype = "float32"', "refit = 1"),
    "cma": ('use = "rastrigin"\ndimensions = 4', ""),
    # Quasi-Newton jumps find that one's best point. These three rest on rankings.
    "cma-rankings": ('use = "rosenbrock"\ndimensions = 5', "quasi_newton = false"),
    "cma-dimensions": (f'{SPHERE}\ndtype = "float32"', "quasi_newton = false\ndimensions = 4"),
    "cma-noisy": ('use = "sphere"\ndimensions = 4\nnoise = 0.1', ""),
    "rank-one": ('use = "classify"\ndataset = "digits"\nhidden = [5]', 'noise = "rank-one"'),
}
RUN = 'objective = { use = "sphere", dimensions = 40 }\nstop = { generations = 70 }\n'


def keep(folder, name):
    """Add a shell's folder as a new archive, without the commands' output and the user's data folder."""
    with zipfile.ZipFile(Path(__file__).with_name(name), "x", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            if not (inside := path.relative_to(folder)).parts[0].startswith(("log-", "home")):
                archive.write(path, inside)


def folders(version):
    """A run's and a trusted node's, with its snapshot in a later stage. Their keys protect nothing."""
    with tempfile.TemporaryDirectory() as folder, Shell(Path(folder)) as shell:
        for text in (RUN.replace("70", "40"), RUN + 'strategy = { use = "subspace", dimensions = 8 }\n'):
            shell.write("run.toml", text)
            server = shell.serve("--wait-for", 1, "--amend")
            shell.join(shell.invites(server)[0], "node").succeed()
            server.succeed()
        keep(shell.folder, f"{version}-folders.zip")


def models():
    index = Path(__file__).with_name("digests.json")
    digests = json.loads(index.read_text()) if index.exists() else {}
    for kind, (objective, settings) in RUNS.items():
        use = "gradient" if kind == "rank-one" else kind.partition("-")[0]
        text = f'seed = 1\n[objective]\n{objective}\n[strategy]\nuse = "{use}"\n{settings}'
        solo = InProcessRun.of(RunFile.parse(text, name=kind)).run(
            Stop(generations=200 if use == "cma" else 20)
        )
        model = SeedsFile.of_steps(
            solo.search.genesis, (record.step for record in solo.records), solo.search.head
        )
        name = f"{__version__}-{kind}.seeds"
        digests[name] = solo.parameters.digest()
        replace(model, digest=digests[name]).save(index.with_name(name))
    result = minimize(lambda x: abs(x - 0.5).sum(), [0.0] * 5, sigma=0.1, learning_rate=1e-3, maxiter=3)
    result.save(index.with_name(f"{__version__}-detour.seeds"))
    digests[f"{__version__}-detour.seeds"] = sha256(result.x.tobytes()).hexdigest()
    index.write_text(json.dumps(digests, indent=2) + "\n")


def staged_models(version):
    """Format 3: every kind of body with earlier bounds, and a program whose ranges change."""
    index = Path(__file__).with_name("digests.json")
    digests = json.loads(index.read_text())
    program = 'use = "command"\nprogram = "awk -f program.awk"\nparameters.a = '
    runs = {
        "stages": [
            ("population = 4", "box = [-1, 1]"),
            ('use = "subspace"', "box = [-1, 1]"),
            ('use = "cma"', "box = [0.1, 0.4]"),
            ('use = "snake"', ""),
            ('use = "vote"', 'use = "sphere"\ndimensions = 4\ndtype = "float32"'),
        ],
        "ranges": [
            ("population = 4", program + "{ min = 1, max = 5, start = 2 }"),
            ('use = "cma"', program + "{ min = 1, max = 100, log = true }"),
        ],
    }
    for kind, (first, *later) in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            run = Run(Path(folder))
            run.write("program.awk", "{ print (substr($1, 3) - 7) ^ 2 }")
            run.found(*first)
            for stage in later:
                run.train(5)
                run.amend(*stage)
            digests[name := f"{version}-{kind}.seeds"] = sha256(run.train(5).tobytes()).hexdigest()
            run.model().save(index.with_name(name))
    index.write_text(json.dumps(digests, indent=2) + "\n")


def composite_models(version):
    """Format 4: descents, the scan and CMA-ES in one step, on parameters and in a subspace."""
    index = Path(__file__).with_name("digests.json")
    digests = json.loads(index.read_text())
    for kind, settings in {"composites": "", "composites-dimensions": "dimensions = 3"}.items():
        text = f'seed = 1\nobjective = {{ use = "rastrigin", dimensions = 4 }}\n[strategy]\nuse = "cma"\n{settings}'
        solo = InProcessRun.of(RunFile.parse(text, name=kind))
        solo.budget = Budget(turn=60)
        solo.run(Stop(generations=30))
        model = SeedsFile.of_steps(
            solo.search.genesis, (record.step for record in solo.records), solo.search.head
        )
        digests[name := f"{version}-{kind}.seeds"] = solo.parameters.digest()
        replace(model, digest=digests[name]).save(index.with_name(name))
    index.write_text(json.dumps(digests, indent=2) + "\n")


def policy_model(version):
    """Format 4: a scaling that is renewed in steps and in totals, and carried from stage to stage."""
    index = Path(__file__).with_name("digests.json")
    digests, objective = json.loads(index.read_text()), 'use = "gym"\nenv = "Pendulum-v1"\nmax_steps = 20'
    with tempfile.TemporaryDirectory() as folder:
        run = Run(Path(folder)).found('use = "cma"', objective)
        for strategy in (
            'use = "subspace"\ndimensions = 3',
            'use = "vote"\npopulation = 9',
            "population = 4",
        ):
            run.train(12)
            run.amend(strategy, objective)
        digests[name := f"{version}-policy.seeds"] = sha256(run.train(12).tobytes()).hexdigest()
        run.model().save(index.with_name(name))
    index.write_text(json.dumps(digests, indent=2) + "\n")


FIT = """
[objective]
use = "command"
program = "python3 fit.py"
files = ["observed.txt"]

[objective.parameters]
law = { choices = ["line", "square", "broken"] }
gain = { min = 0.1, max = 10, log = true }
offset = { min = -1, max = 1 }
shift = { min = 0, max = 0 }

[stop]
generations = 40
"""
FIT_PROGRAM = """
given = dict(word.split("=") for word in input().split())
power = {"line": 1, "square": 2}[given["law"]]
gain, offset, shift = (float(given[name]) for name in ("gain", "offset", "shift"))
observed = enumerate(map(float, open("observed.txt")))
print("residuals =", *(gain * (x / 50 + shift) ** power + offset - y for x, y in observed))
"""


def fit_folders(version):
    """A fit with a choice, failures and error bars: its kit, its model, and the folders of the run and of a node."""
    with tempfile.TemporaryDirectory() as folder, Shell(Path(folder)) as shell:
        shell.write("run.toml", FIT)
        shell.write("fit.py", FIT_PROGRAM)
        shell.write("observed.txt", "".join(f"{3 * (x / 50) ** 2 + x % 7 / 10}\n" for x in range(100)))
        shell.run("pack", "run.toml")
        server = shell.serve("--wait-for", 1)
        shell.join(shell.invites(server)[0], "node", "--kit", "run.kit", "--yes").succeed()
        server.succeed()
        shell.run("export", "run", "-o", "run.seeds")
        shell.run("export", "run", "--best", "-o", "best.json")
        shell.run("history", "run", "--points", "-o", "points.csv")
        keep(shell.folder, f"{version}-fit.zip")


if __name__ == "__main__":
    folders(__version__)
    models()
    staged_models(__version__)
    composite_models(__version__)
    policy_model(__version__)
    fit_folders(__version__)
