import ctypes
import ctypes.util
import json
import os
import platform
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import NormalDist

import numpy as np
import pytest

from seedswarm.core.arithmetic import backend
from seedswarm.core.arithmetic.backend import directions_of
from seedswarm.core.arithmetic.moves import Move, Span, Walk
from seedswarm.core.arithmetic.noise import directions, philox
from seedswarm.core.arithmetic.noise.philox import normal
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.limits import MAX_DIRECTIONS, MAX_TOTAL, TINY
from seedswarm.kernels import directions as compiled
from seedswarm.kernels import loops, threads
from support import reference
from support.arithmetic import (
    INDICES,
    LENGTHS,
    NOISES,
    OPTIMIZERS,
    REALS,
    SEED,
    assert_same_bits,
    by_kernels,
    by_reference,
    candidates_by_kernels,
    candidates_by_reference,
    coefficients,
    fading,
    fingerprints,
    laid_out,
    moves,
    rules,
    start,
    tensors,
)

SIZES = [1, 7, 257, loops.TILE, loops.TILE + 1, 3 * loops.TILE - 5]
SHARED_SIZE = 2 * threads.MIN_SHARE + 1001

# From Random123's kat_vectors: the counter, the key, the output.
KNOWN_ANSWERS = [
    ("00000000 00000000 00000000 00000000", "00000000 00000000", "6627e8d5 e169c58d bc57ac4c 9b00dbd8"),
    ("ffffffff ffffffff ffffffff ffffffff", "ffffffff ffffffff", "408f276d 41c83b0e a20bc7c6 6d5451fd"),
    ("243f6a88 85a308d3 13198a2e 03707344", "a4093822 299f31d0", "d16cfe09 94fdcceb 5001e420 24126ea1"),
]


@pytest.fixture(params=["numba", "numpy"])
def each_backend(request, monkeypatch):
    if request.param == "numpy":
        monkeypatch.setattr(backend, "_kernels", lambda name: None)
        # So that most sizes take several blocks, and tensors straddle them.
        monkeypatch.setattr(directions, "_BLOCK", 1000)
    assert isinstance(directions_of("walsh", SEED, 1), compiled.Compiled) == (request.param == "numba")


@pytest.mark.parametrize("vector", KNOWN_ANSWERS)
def test_philox_gives_the_published_answers(vector):
    counter, key, output = ([int(word, 16) for word in text.split()] for text in vector)
    assert reference.philox(np.array([counter], np.uint32), key[0] | key[1] << 32).tolist() == [output]
    words = np.empty(loops.TILE // 4, np.uint64)
    loops.fill_codes(words, 8 * counter[0], 8, tuple(counter[1:]), tuple(key))
    assert words.view(np.uint32)[:4].tolist() == output


def test_the_gaussian_table_is_far_from_rounding_ties():
    exact = np.array([NormalDist().inv_cdf((i + 0.5) / 4096) * 4096 for i in range(4096)])
    table = philox.gaussian_table()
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
@pytest.mark.usefixtures("each_backend")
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
@pytest.mark.usefixtures("each_backend")
def test_steps_equal_the_reference(noise, real):
    for rule, count in product(rules(noise), SIZES):
        x = start(count, real)
        assert_same_bits(by_kernels(rule, x, moves()), by_reference(rule, x, moves()))


@pytest.mark.parametrize("real", REALS)
@pytest.mark.usefixtures("each_backend")
def test_steps_of_unlike_widths_taken_together_equal_the_reference(real):
    steps = moves((300, 1, 37))
    for rule, count in product(rules("walsh"), (loops.BATCH - 1, loops.STRETCH, loops.STRETCH + 1)):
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
@pytest.mark.usefixtures("each_backend")
def test_the_widest_steps_and_the_largest_coefficients(noise):
    x = start(43, "float32")
    last = Move(1, MAX_DIRECTIONS - 3, coefficients(3), 0.1)
    for rule, steps in [
        (Walk(noise, "adam", 0.9, 0.999), [*moves((1000, 129), top=2**31 - 1), last]),
        (Span(noise, 1e-14), [*moves((1000,), top=MAX_TOTAL - 1), last]),
    ]:
        assert_same_bits(by_kernels(rule, x, steps), by_reference(rule, x, steps))


@pytest.mark.parametrize("top", [1, 127, 2**23 - 1, 2**23, -(2**24), -(2**31)])
@pytest.mark.usefixtures("each_backend")
def test_the_gain_is_exact_however_large_the_coefficients(top):
    values = np.full(MAX_DIRECTIONS, top)
    assert directions_of("walsh", SEED, 1).unit_gain(values) == 1 / np.sqrt(float(top**2 * MAX_DIRECTIONS))


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.usefixtures("each_backend")
def test_totals_give_the_bits_of_their_history(noise):
    x, rule = start(301, "float32"), Span(noise, 1e-4)
    history = [Move(0, first, coefficients(width)) for first, width in ((0, 50), (3, 2), (20, 30))]
    totals = np.zeros(50, np.int64)
    for move in history:
        totals[move.first : move.first + len(move.coefficients)] += move.coefficients
    assert_same_bits(by_kernels(rule, x, [Move(0, 0, totals)]), by_kernels(rule, x, history))


@pytest.mark.parametrize(("noise", "real"), list(product(NOISES, REALS)))
@pytest.mark.usefixtures("each_backend")
def test_candidates_equal_the_reference(noise, real):
    for count in SIZES:
        x = start(count, real)
        assert_same_bits(candidates_by_kernels(noise, x), candidates_by_reference(noise, x))
        assert_same_bits(x, start(count, real))


@pytest.mark.parametrize(("noise", "real"), list(product(NOISES, REALS)))
@pytest.mark.usefixtures("each_backend")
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
        monkeypatch.setattr(compiled, "CACHED_CODES", cached)
        assert_same_bits(candidates_by_kernels("walsh", x, thread_count), expected)


@pytest.mark.parametrize("real", REALS)
def test_threads_that_share_a_writer_write_the_same_bits(real):
    x = start(3 * loops.TILE - 5, real)
    shared = directions_of("walsh", SEED, len(x))
    write, outs = shared.writer(x, 7), np.empty((60, len(INDICES), len(x)), real)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda out: write(out, INDICES, LENGTHS.astype(real)), outs))
    assert_same_bits(outs, np.broadcast_to(candidates_by_reference("walsh", x), outs.shape))


def fingerprints_of_a_new_process(prelude="", **environment):
    program = (
        f"from test_noise import *\n{prelude}\n"
        "print(json.dumps(fingerprints(by_kernels, candidates_by_kernels)))"
    )
    command = [sys.executable, "-c", program]
    output = subprocess.check_output(
        command,
        cwd=Path(__file__).parent,
        env=os.environ | environment | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )
    return json.loads(output)


@pytest.mark.usefixtures("each_backend")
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
