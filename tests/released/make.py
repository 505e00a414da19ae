"""Add this version's models to this folder, at a release. Never change those of a version that is out."""

import json
from dataclasses import replace
from pathlib import Path

from seedswarm import __version__
from seedswarm.model import Model
from seedswarm.runfile import RunFile, Stop
from seedswarm.solo import Solo

SPHERE = 'use = "sphere"\ndimensions = 101'
RUNS = {
    "gradient": (f'{SPHERE}\ndtype = "float32"', "population = 6\nweight_decay = 0.01"),
    "vote": ('use = "rosenbrock"\ndimensions = 5', ""),
    "subspace": (SPHERE, "dimensions = 5"),
    "snake": (f'{SPHERE}\ndtype = "float32"', "refit = 1"),
}


def main():
    index = Path(__file__).with_name("digests.json")
    digests = json.loads(index.read_text()) if index.exists() else {}
    for use, (objective, settings) in RUNS.items():
        text = f'seed = 1\n[objective]\n{objective}\n[strategy]\nuse = "{use}"\n{settings}'
        solo = Solo.of(RunFile.parse(text, name=use)).run(Stop(generations=20))
        model = Model.of_steps(
            solo.search.genesis, (record.step for record in solo.records), solo.search.head
        )
        name = f"{__version__}-{use}.seeds"
        digests[name] = solo.parameters.digest()
        replace(model, digest=digests[name]).save(index.with_name(name))
    index.write_text(json.dumps(digests, indent=2) + "\n")


if __name__ == "__main__":
    main()
