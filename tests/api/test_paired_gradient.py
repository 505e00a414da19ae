"""`jac=True`, for which SciPy hands its `method` a wrapper that remembers one point."""

import time
from collections import Counter

import numpy as np
import pytest
import scipy.optimize

from seedswarm import minimize

X0 = np.arange(1.0, 7.0)


def through_scipy(fun, x0, jac, **options):
    return scipy.optimize.minimize(fun, x0, jac=jac, method=minimize, options=options)


def test_scipys_call_passes_each_sample_on():
    def found(run):
        samples = []

        def fun(x, sample):
            samples.append(sample)
            offset = x - np.random.default_rng(sample).normal(size=len(x))
            return offset @ offset, 2 * offset

        result = run(fun, X0, jac=True, noisy=True, maxiter=10)
        return samples, result.fun, result.x.tolist()

    assert found(through_scipy) == found(minimize)


def test_scipys_call_with_four_workers_takes_the_steps_of_a_separate_gradient():
    def fun(x):
        time.sleep(1e-4 * (hash(x.tobytes()) % 5))
        return x @ x, 2 * x

    options = {"strategy": "gradient", "probes": "mirrored", "population": 16, "maxiter": 8, "workers": 4}
    right = minimize(lambda x: x @ x, X0, jac=lambda x: 2 * x, **options)
    result = through_scipy(fun, X0, jac=True, **options)
    assert (result.x.tolist(), result.fun) == (right.x.tolist(), right.fun)


@pytest.mark.parametrize("run", [minimize, through_scipy])
def test_a_gradient_comes_from_the_call_that_gave_the_loss(run):
    calls, apart = Counter(), Counter()

    def fun(x, seen=calls):
        seen[x.tobytes()] += 1
        both = x @ x, 2 * x
        x[:] = 0
        return both

    result = run(fun, X0, jac=True, strategy="gradient", maxiter=10)
    right = minimize(lambda x: fun(x, apart)[0], X0, jac=lambda x: 2 * x, strategy="gradient", maxiter=10)
    assert calls == apart
    assert (result.nfev, result.njev) == (calls.total(), right.njev) and right.njev == 10
