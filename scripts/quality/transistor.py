"""Evaluations until examples/transistor.toml reaches its loss, from random starts, beside pycma.

It needs ngspice and the `peers` extra.
"""

import os
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from statistics import median

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import cma
import numpy as np

from seedswarm.objectives.loading import Problem, inspect_objective
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile

PATH = Path(__file__).parents[2] / "examples/transistor.toml"
RUN = RunFile.read(PATH)
SEEDS = range(1, 6)
# The same with the base resistance in whole ohms.
WHOLE = RunFile.parse(PATH.read_text().replace("rb = { min", "rb = { integer = true, min"), PATH.parent)


def problem_from(seed: int, run: RunFile = RUN) -> Problem:
    objective = build(run.proposal, run.local).objective
    objective.initial = lambda seed: np.random.default_rng(seed).uniform(0.1, 0.9, 12)
    return inspect_objective(objective, seed, [], {})


def with_seedswarm(seed: int, run: RunFile = RUN) -> int:
    """It counts the whole generation in which the parent's loss confirms the target."""
    run, problem = (
        replace(run, proposal=run.proposal.model_copy(update={"seed": seed})),
        problem_from(seed, run),
    )
    played = InProcessRun(run.genesis(problem.description), problem).run(run.stop)
    return played.search.evaluations + played.find().evaluations


def with_a_whole_one(seed: int) -> int:
    return with_seedswarm(seed, WHOLE)


def with_pycma(seed: int) -> int:
    problem = problem_from(seed)
    options = {"bounds": [0, 1], "seed": seed, "ftarget": RUN.stop.loss, "maxfevals": RUN.stop.evaluations}
    _, search = cma.fmin2(
        lambda x: problem.objective.loss(x, 0),
        problem.space.start,
        0.25,
        options | {"verbose": -9},
        restarts=9,
    )
    return search.result.evaluations


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        for solver in (with_seedswarm, with_a_whole_one, with_pycma):
            counts = list(pool.map(solver, SEEDS))
            print(f"{solver.__name__:18}median {median(counts):,}   of {counts}", flush=True)
