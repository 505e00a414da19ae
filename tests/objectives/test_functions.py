import numpy as np
import pytest
from pydantic import ValidationError

from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_PARAMETERS
from seedswarm.objectives.builtin import functions
from seedswarm.objectives.builtin.functions import Ackley, Ellipsoid, Rastrigin, Rosenbrock, Sphere

TEXTBOOK = {
    Sphere: lambda x: np.sum(x**2),
    Ellipsoid: lambda x: np.sum(1e6 ** (np.arange(len(x)) / (len(x) - 1)) * x**2),
    Rosenbrock: lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2),
    Rastrigin: lambda x: 10 * len(x) + np.sum(x**2 - 10 * np.cos(2 * np.pi * x)),
    Ackley: lambda x: (
        20 + np.e - 20 * np.exp(-0.2 * np.sqrt(np.mean(x**2))) - np.exp(np.mean(np.cos(2 * np.pi * x)))
    ),
}
every_function = pytest.mark.parametrize("function", TEXTBOOK)


@every_function
def test_unshifted_equals_the_textbook_formula(function):
    x = np.array([0.3, -1.7, 2.2, 0.0, 0.9])
    assert function(dimensions=5, shift=0).loss(x, 0) == pytest.approx(TEXTBOOK[function](x), rel=1e-12)


@every_function
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_starts_at_zeros_and_is_zero_at_the_optimum(function, dtype):
    objective = function(shift=3, dtype=dtype)
    start = objective.initial(7)
    assert (start.dtype, start.tolist()) == (dtype, [0] * 100)
    assert objective.loss(objective.optimum, 0) == 0 < objective.loss(start, 0)


def test_shift_scales_a_fixed_normal_vector():
    optimum = Sphere(dimensions=10_000).optimum
    assert optimum.std() == pytest.approx(1, abs=0.03)
    assert np.array_equal(Sphere(dimensions=10_000, shift=1000).optimum, 1000 * optimum)
    assert Rosenbrock(dimensions=3).optimum.tolist() == [1, 1, 1]


@every_function
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_losses_equal_a_loop_across_blocks(function, dtype):
    objective = function(dimensions=1001, noise=0.1, dtype=dtype)
    batch = np.random.default_rng(0).normal(size=(37, 1001)).astype(dtype)
    batch.flags.writeable = False
    assert objective.losses(batch, 5) == pytest.approx([objective.loss(row, 5) for row in batch], rel=1e-6)


def test_noise_follows_the_sample_and_survives_a_mirrored_pair():
    objective = Sphere(dimensions=4, shift=0, noise=0.5)
    step = np.array([1.0, 0, 0, 0])
    differences = [objective.loss(step, sample) - objective.loss(-step, sample) for sample in range(300)]
    # (1 − e)² − (−1 − e)² = −4e.
    assert np.std(differences) == pytest.approx(4 * 0.5, rel=0.15)
    assert objective.loss(step, 0) - objective.loss(-step, 0) == differences[0]


def test_wait_is_paid_for_each_evaluation(monkeypatch):
    slept = []
    monkeypatch.setattr(functions.time, "sleep", slept.append)
    objective = Sphere(dimensions=2, wait=0.25)
    objective.loss(np.zeros(2), 0)
    objective.losses(np.zeros((4, 2)), 0)
    assert slept == [0.25, 1.0]


@pytest.mark.parametrize(
    "keys",
    [
        {"dimensions": 0},
        {"dimensions": MAX_PARAMETERS + 1},
        {"dimensions": "10"},
        {"dimensions": True},
        {"shift": float("nan")},
        {"noise": -1},
        {"wait": float("inf")},
        {"dtype": "float16"},
        {"dimension": 3},
    ],
)
def test_bad_keys_are_refused(keys):
    with pytest.raises(ValidationError, match=next(iter(keys))):
        Sphere(**keys)


def test_rosenbrock_needs_two_dimensions():
    with pytest.raises(UserError, match="use 2 or more"):
        Rosenbrock(dimensions=1)
