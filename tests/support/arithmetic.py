"""Steps and candidates, made by a back end and by `reference.py`, for tests that compare their bits."""

from dataclasses import replace
from itertools import product

import numpy as np

from seedswarm.core.arithmetic.backend import directions_of
from seedswarm.core.arithmetic.moves import Move, Span, Walk
from seedswarm.core.arithmetic.noise.philox import normal
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arithmetic.space import Space, digest
from seedswarm.core.limits import MAX_DIRECTIONS, MAX_GENERATIONS, MIN_STEP_SIZE
from seedswarm.kernels import loops
from support import reference

SEED = 0x0123456789ABCDEF
NOISES = ["walsh", "gaussian", "coordinate", "rank-one"]
REALS = ["float32", "float64"]
OPTIMIZERS = ["sgd", "momentum", "adam"]


def start(count, real):
    return normal(5, count).astype(real)


def coefficients(width, top=127):
    return np.random.default_rng(width).integers(-top, top, width, endpoint=True) | 1


def moves(widths=(1, 3, 37), top=127):
    bases = (0, 12_345, MAX_GENERATIONS)
    return [
        Move(basis, 5 * number, coefficients(width, top), 0.03, 1 - number / 1000)
        for number, (basis, width) in enumerate(zip(bases, widths, strict=False))
    ]


def tensors(noise, count):
    """Wide and narrow matrices and vectors, none of which ends on a tile."""
    found, wanted = [], [(3, 1), (1, 1), (5, 19), (1, 130), (41, 3), (9, 301), (300, 577), (1, 3000)]
    for place, (rows, columns) in enumerate(wanted):
        if rows * columns < count:
            found.append((rows, columns, 0.37 * 3.0 ** (place % 4 - 2)))
            count -= rows * columns
    return (*found, (1, count, 0.11)) if noise == "rank-one" else ()


def laid_out(rule, x):
    return replace(rule, tensors=tensors(rule.noise, len(x)))


def by_kernels(rule, x, steps, thread_count=1):
    parameters = Parameters(Space(x), laid_out(rule, x), SEED)
    parameters.directions.threads = thread_count
    for move in steps:
        parameters.apply(move)
    return parameters.arrays()["state"]


def by_reference(rule, x, steps):
    own = tensors(rule.noise, len(x))
    sums = [reference.combine(rule.noise, SEED, m.basis, m.first, m.coefficients, len(x), own) for m in steps]
    if isinstance(rule, Span):
        return reference.place(x, sum(sums), rule.resolution * reference.unit(rule.noise), own)[None]
    state = np.zeros((OPTIMIZERS.index(rule.optimizer) + 1, len(x)), x.dtype)
    state[0] = x
    for move, total in zip(steps, sums, strict=True):
        gain = rule.noise_type(SEED, len(x), own).unit_gain(move.coefficients)
        state = reference.descend(state, total, gain, move.rate, move.keep, rule.beta1, rule.beta2, own)
    return state


def rules(noise):
    return [*(Walk(noise, optimizer, 0.9, 0.999) for optimizer in OPTIMIZERS), Span(noise, 1e-5)]


def assert_same_bits(found, expected):
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found.view(f"u{found.itemsize}"), expected.view(f"u{found.itemsize}"))


INDICES, LENGTHS = np.array([0, 0, 9, 9, 2, MAX_DIRECTIONS - 1]), np.array([0, 0.1, 0.3, -0.3, -1e-7, 5])


def candidates_by_kernels(noise, x, thread_count=None):
    out = np.empty((len(INDICES), len(x)), x.dtype)
    directions = directions_of(noise, SEED, len(x), tensors(noise, len(x)))
    directions.threads = thread_count or 2
    for basis in (6, 7):
        directions.writer(x, basis)(out, INDICES, LENGTHS.astype(x.dtype))
    return out


def candidates_by_reference(noise, x):
    probes = zip(INDICES.tolist(), LENGTHS, strict=True)
    return np.array(
        [reference.candidate(x, noise, SEED, 7, *probe, tensors(noise, len(x))) for probe in probes]
    )


def fading(noise, real, optimizer):
    """Parameters and moments that decay through the range where float32 has subnormals."""
    x = reference.flush(np.ldexp(normal(1, 64), -np.arange(64) - 40).astype(real))
    steps = [Move(0, 0, np.array([2**31 - 1, 1]), 1e-30)]
    steps += [Move(2, 0, np.array([1, 0]), MIN_STEP_SIZE * 2.0**-i, 2.0**-i) for i in range(40)]
    return Walk(noise, optimizer, 2.0**-30, 0.5), x, steps


def fingerprints(step, write):
    found = {}
    for noise, real in product(NOISES, REALS):
        x = start(loops.TILE + 77, real)
        states = [step(rule, x, moves()) for rule in rules(noise)]
        states += [step(*fading(noise, real, optimizer)) for optimizer in OPTIMIZERS]
        found[f"{noise} {real}"] = digest(*states, write(noise, x))
    return found
