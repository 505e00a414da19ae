"""Evaluates `rank-one` candidates both together and written out."""

import numpy as np

from seedswarm.core.arithmetic.moves import Walk
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.rounds.evaluator import Evaluator
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round

ROUND = Round(1, 0, 0, Kind.PAIRS, 5, 0.25, 0, 6, 6, 1, 0, False, 0.0)


def evaluator_of(problem):
    rule = Walk("rank-one", tensors=problem.description.layout.tensors())
    parameters = Parameters(problem.space, rule, 1)
    return Evaluator(problem.objective, parameters), parameters


def together_and_written(problem):
    evaluator, parameters = evaluator_of(problem)
    together = evaluator.results(ROUND, 0, None)
    written = evaluator.evaluate(parameters.writer(ROUND.basis), *ROUND.probes(0), ROUND.sample(0))
    assert not evaluator.errors
    assert np.ptp(written) > 1e-3
    return together, written
