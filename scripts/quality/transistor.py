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

RUN = RunFile.read(Path(__file__).parents[2] / "examples/transistor.toml")
SEEDS = range(1, 6)


def problem_from(seed: int) -> Problem:
    objective = build(RUN.proposal, RUN.local).objective
    objective.initial = lambda seed: np.random.default_rng(seed).uniform(0.1, 0.9, 12)
    return inspect_objective(objective, seed, [], {})


def with_seedswarm(seed: int) -> int:
    """It counts the whole generation in which the parent's loss confirms the target."""
    run, problem = replace(RUN, proposal=RUN.proposal.model_copy(update={"seed": seed})), problem_from(seed)
    played = InProcessRun(run.genesis(problem.description), problem).run(run.stop)
    return played.search.evaluations + played.find().evaluations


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
        for solver in (with_seedswarm, with_pycma):
            counts = list(pool.map(solver, SEEDS))
            print(f"{solver.__name__:16}median {median(counts):,}   of {counts}", flush=True)
