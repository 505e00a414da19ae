import ctypes
import ctypes.util
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest

from seedswarm.limits import MAX_DIRECTIONS, MAX_GENERATIONS, MAX_TOTAL, MIN_STEP_SIZE, TINY
from seedswarm.parameters.moves import Move, Span, Walk
from seedswarm.parameters.noise import directions, kernels, normal, reference, threads
from seedswarm.parameters.noise.kinds import directions_of
from seedswarm.parameters.space import Space, digest
from seedswarm.parameters.state import Parameters, unit_gain

SEED = 0x0123456789ABCDEF
NOISES = ["walsh", "gaussian", "coordinate", "rank-one"]
REALS = ["float32", "float64"]
OPTIMIZERS = ["sgd", "momentum", "adam"]
SIZES = [1, 7, 257, kernels.TILE, kernels.TILE + 1, 3 * kernels.TILE - 5]
SHARED_SIZE = 2 * threads.MIN_SHARE + 1001

# From Random123's kat_vectors: the counter, the key, the output.
KNOWN_ANSWERS = [
    ("00000000 00000000 00000000 00000000", "00000000 00000000", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff ffffffff ffffffff ffffffff", "ffffffff ffffffff", "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]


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
        gain = unit_gain(rule.noise, move.coefficients)
        state = reference.descend(state, total, gain, move.rate, move.keep, rule.beta1, rule.beta2, own)
    return state


def rules(noise):
    return [*(Walk(noise, optimizer, 0.9, 0.999) for optimizer in OPTIMIZERS), Span(noise, 1e-5)]


def assert_same_bits(found, expected):
    assert found.dtype == expected.dtype
    np.testing.assert_array_equal(found.view(f"u{found.itemsize}"), expected.view(f"u{found.itemsize}"))


@pytest.mark.parametrize("vector", KNOWN_ANSWERS)
def test_philox_gives_the_published_answers(vector):
    counter, key, output = ([int(word, 16) for word in text.split()] for text in vector)
    assert reference.philox(np.array([counter], np.uint32), key[0] | key[1] << 32).tolist() == [output]
    words = np.empty(kernels.TILE // 4, np.uint64)
    kernels.fill_codes(words, 8 * counter[0], 8, tuple(counter[1:]), tuple(key))
    assert words.view(np.uint32)[:4].tolist() == output


def test_the_gaussian_table_is_far_from_rounding_ties():
    exact = np.array([NormalDist().inv_cdf((i + 0.5) / 4096) * 4096 for i in range(4096)])
    table = reference.gaussian_table()
    assert np.abs(exact - table).max() < 0.5 - 1e-5
    assert (table == -table[::-1]).all()
    assert (table / 4096).std() == pytest.approx(1, abs=1e-3)


def test_fixed_vectors():
    def first(noise):
        return reference.direction(noise, SEED, 3, 5, 10).tolist()

    assert first("walsh") == [-1, -1, 1, 1, 1, -1, 1, 1, 1, 1]
    assert first("gaussian") == [-4262, 5366, 3361, -2774, -489, 3829, -2764, -1530, 996, -4998]
    assert first("coordinate") == [0, 0, 0, 0, 0, 0, 0, 0, 1, 0]
    assert (normal(SEED, 4, stream=2) * 4096).tolist() == [3908, -4813, 275, 2609]


@pytest.mark.parametrize("real", REALS)
def test_rank_one_factors_multiply_to_the_written_candidates(real):
    x = start(4000, real)
    rule = laid_out(Walk("rank-one"), x)
    factors = Parameters(Space(x), rule, SEED).factors(7, INDICES, LENGTHS)
    changes = [np.einsum("ir,ic->irc", *factors.of(tensor)) for tensor in range(len(rule.tensors))]
    found = x + np.hstack([change.reshape(len(INDICES), -1) for change in changes])
    assert_same_bits(found, candidates_by_reference("rank-one", x))


@pytest.mark.parametrize("noise", ["walsh", "gaussian"])
def test_directions_are_uncorrelated(noise):
    names = product((0, 1), (0, 1, 2, 3, 64, MAX_DIRECTIONS - 1))
    rows = np.array([reference.direction(noise, SEED, *name, 40_000) for name in names]) * reference.unit(
        noise
    )
    assert np.abs(rows.mean(axis=1)).max() < 0.025
    assert np.abs(rows @ rows.T / 40_000 - np.eye(len(rows))).max() < 0.03


@pytest.mark.parametrize(("noise", "real"), list(product(NOISES, REALS)))
def test_steps_equal_the_reference(noise, real):
    for rule, count in product(rules(noise), SIZES):
        x = start(count, real)
        assert_same_bits(by_kernels(rule, x, moves()), by_reference(rule, x, moves()))


@pytest.mark.parametrize("real", REALS)
def test_steps_of_unlike_widths_taken_together_equal_the_reference(real):
    steps = moves((300, 1, 37))
    for rule, count in product(rules("walsh"), (kernels.BATCH - 1, kernels.STRETCH, kernels.STRETCH + 1)):
        x = start(count, real)
        parameters = Parameters(Space(x), rule, SEED)
        parameters.apply(*steps)
        assert_same_bits(parameters.arrays()["state"], by_reference(rule, x, steps))


@pytest.mark.parametrize(("noise", "real"), list(product(NOISES, REALS)))
def test_threads_do_not_change_the_bits(noise, real):
    x, steps = start(SHARED_SIZE, real), moves((3, 2))
    for rule in rules(noise):
        expected = by_reference(rule, x, steps)
        for thread_count in (1, 2, 3):
            assert_same_bits(by_kernels(rule, x, steps, thread_count), expected)


@pytest.mark.parametrize("noise", NOISES)
def test_the_widest_steps_and_the_largest_coefficients(noise):
    x = start(43, "float32")
    last = Move(1, MAX_DIRECTIONS - 3, coefficients(3), 0.1)
    for rule, steps in [
        (Walk(noise, "adam", 0.9, 0.999), [*moves((1000, 129), top=2**31 - 1), last]),
        (Span(noise, 1e-14), [*moves((1000,), top=MAX_TOTAL - 1), last]),
    ]:
        assert_same_bits(by_kernels(rule, x, steps), by_reference(rule, x, steps))


@pytest.mark.parametrize("top", [1, 127, 2**23 - 1, 2**23, -(2**24), -(2**31)])
def test_the_gain_is_exact_however_large_the_coefficients(top):
    values = np.full(MAX_DIRECTIONS, top)
    assert unit_gain("walsh", values) == 1 / np.sqrt(float(top**2 * MAX_DIRECTIONS))


@pytest.mark.parametrize("noise", NOISES)
def test_totals_give_the_bits_of_their_history(noise):
    x, rule = start(301, "float32"), Span(noise, 1e-4)
    history = [Move(0, first, coefficients(width)) for first, width in ((0, 50), (3, 2), (20, 30))]
    totals = np.zeros(50, np.int64)
    for move in history:
        totals[move.first : move.first + len(move.coefficients)] += move.coefficients
    assert_same_bits(by_kernels(rule, x, [Move(0, 0, totals)]), by_kernels(rule, x, history))


INDICES, LENGTHS = np.array([0, 0, 9, 9, 2, MAX_DIRECTIONS - 1]), np.array([0, 0.1, 0.3, -0.3, -1e-7, 5])


def candidates_by_kernels(noise, x, thread_count=None):
    out = np.empty((len(INDICES), len(x)), x.dtype)
    directions = directions_of(noise, SEED, len(x), tensors(noise, len(x)), thread_count)
    for basis in (6, 7):
        directions.writer(x, basis)(out, INDICES, LENGTHS.astype(x.dtype))
    return out


def candidates_by_reference(noise, x):
    probes = zip(INDICES.tolist(), LENGTHS, strict=True)
    return np.array(
        [reference.candidate(x, noise, SEED, 7, *probe, tensors(noise, len(x))) for probe in probes]
    )


@pytest.mark.parametrize(("noise", "real"), list(product(NOISES, REALS)))
def test_candidates_equal_the_reference(noise, real):
    for count in SIZES:
        x = start(count, real)
        assert_same_bits(candidates_by_kernels(noise, x), candidates_by_reference(noise, x))
        assert_same_bits(x, start(count, real))


@pytest.mark.parametrize(("noise", "real"), list(product(NOISES, REALS)))
def test_projection_is_the_transpose(noise, real):
    for count, (first, width) in product(SIZES, [(0, 1), (0, 16), (11, 23)]):
        gradient = start(count, real)
        own = tensors(noise, count)
        rows = np.array([reference.direction(noise, SEED, 4, first + i, count, own) for i in range(width)])
        rows = rows * reference.scales(own)
        found = directions_of(noise, SEED, count, own).project(gradient, 4, first, width)
        np.testing.assert_allclose(found, rows @ gradient.astype(float) * reference.unit(noise), atol=1e-4)


def test_a_large_candidate_has_the_same_bits_in_threads_and_without_kept_codes(monkeypatch):
    x = start(4 * SHARED_SIZE, "float32")
    expected = candidates_by_reference("walsh", x)
    for cached, thread_count in product((len(x), 1000), (1, 3)):
        monkeypatch.setattr(directions, "CACHED_CODES", cached)
        assert_same_bits(candidates_by_kernels("walsh", x, thread_count), expected)


@pytest.mark.parametrize("real", REALS)
def test_threads_that_share_a_writer_write_the_same_bits(real):
    x = start(3 * kernels.TILE - 5, real)
    shared = directions_of("walsh", SEED, len(x))
    write, outs = shared.writer(x, 7), np.empty((60, len(INDICES), len(x)), real)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda out: write(out, INDICES, LENGTHS.astype(real)), outs))
    assert_same_bits(outs, np.broadcast_to(candidates_by_reference("walsh", x), outs.shape))


def fading(noise, real, optimizer):
    """Parameters and moments that decay through the range where float32 has subnormals."""
    x = reference.flush(np.ldexp(normal(1, 64), -np.arange(64) - 40).astype(real))
    steps = [Move(0, 0, np.array([2**31 - 1, 1]), 1e-30)]
    steps += [Move(2, 0, np.array([1, 0]), MIN_STEP_SIZE * 2.0**-i, 2.0**-i) for i in range(40)]
    return Walk(noise, optimizer, 2.0**-30, 0.5), x, steps


def fingerprints(step, write):
    found = {}
    for noise, real in product(NOISES, REALS):
        x = start(kernels.TILE + 77, real)
        states = [step(rule, x, moves()) for rule in rules(noise)]
        states += [step(*fading(noise, real, optimizer)) for optimizer in OPTIMIZERS]
        found[f"{noise} {real}"] = digest(*states, write(noise, x))
    return found


def fingerprints_of_a_new_process(prelude="", **environment):
    program = (
        f"from test_noise import *\n{prelude}\n"
        "print(json.dumps(fingerprints(by_kernels, candidates_by_kernels)))"
    )
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(command, cwd=Path(__file__).parent, env=os.environ | environment)
    return json.loads(output)


def test_stored_values_keep_clear_of_subnormals():
    for case in product(NOISES, REALS, OPTIMIZERS):
        state = by_kernels(*fading(*case))
        assert_same_bits(state, by_reference(*fading(*case)))
        assert ((state == 0) | (np.abs(state) >= TINY)).all()


@pytest.mark.slow
def test_a_generic_cpu_gives_the_same_bits(tmp_path):
    found = fingerprints_of_a_new_process(NUMBA_CPU_NAME="generic", NUMBA_CACHE_DIR=str(tmp_path))
    assert found == fingerprints(by_reference, candidates_by_reference)
    assert any(tmp_path.rglob("*.nbc"))


# The word of Linux's fenv_t that holds the control register, and the bits that flush subnormals.
FLUSH_BITS = {"x86_64": (7, 0x8040), "aarch64": (0, 1 << 24)}


def flush_subnormals():
    libm, environment = ctypes.CDLL(ctypes.util.find_library("m")), (ctypes.c_uint32 * 8)()
    word, bits = FLUSH_BITS[platform.machine()]
    libm.fegetenv(environment)
    environment[word] |= bits
    libm.fesetenv(environment)
    assert np.float32(2.0**-100) * np.float32(2.0**-30) == 0


@pytest.mark.skipif(
    sys.platform != "linux" or platform.machine() not in FLUSH_BITS, reason="needs Linux's fenv_t"
)
def test_flushing_subnormals_gives_the_same_bits():
    found = fingerprints_of_a_new_process("flush_subnormals()")
    assert found == fingerprints(by_reference, candidates_by_reference)
