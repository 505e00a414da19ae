"""Fits to residuals: Gauss-Newton descents, projections and error bars."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import hadamard
from scipy.optimize import least_squares, lsq_linear

import seedswarm
from benchmarks.shared.problems import peak_fit
from seedswarm.core.errors import UserError
from seedswarm.core.rounds.projections import FOLD, projected
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.rounds import Budget
from seedswarm.search.strategies.cma.gauss_newton import trust_region
from seedswarm.search.strategies.cma.gauss_newton.correction import corrected
from seedswarm.search.strategies.cma.gauss_newton.model import Model
from seedswarm_harness.virtual import problems

TIMES = np.linspace(0, 4, 300)
NOISE = 0.05 * np.random.default_rng(0).normal(size=len(TIMES))
START, BOUNDS = np.array([1.0, 0.5, 0.2]), [(0.1, 6), (0.1, 4), (-1, 2)]


def curve(x):
    return x[0] * np.exp(-x[1] * TIMES) + x[2]


def decay(x):
    return curve(x) - curve([3, 1.3, 0.5]) - NOISE


def fit(model=decay, start=START, **keys):
    return seedswarm.minimize(model, start, residuals=True, **{"bounds": BOUNDS} | keys)


def by_scipy(model, start):
    """The minimum, its loss, its standard errors and their correlations, from the full Jacobian."""
    found = least_squares(model, start, jac="3-point", xtol=1e-14, ftol=1e-14, gtol=1e-14)
    covariance = np.linalg.inv(found.jac.T @ found.jac) * 2 * found.cost / (len(found.fun) - len(start))
    stderr = np.sqrt(np.diag(covariance))
    return found.x, 2 * found.cost, stderr, covariance / stderr / stderr[:, None]


RIGHT, LOWEST, STDERR, CORRELATIONS = by_scipy(decay, START)


@pytest.mark.parametrize("workers", [1, 2, 4, 64])
@pytest.mark.parametrize("bounds", [BOUNDS, None])
def test_a_fit_ends_on_the_true_minimum_with_the_full_jacobians_errors(workers, bounds):
    found = fit(workers=workers, bounds=bounds)
    assert found.success and found.fun == pytest.approx(LOWEST, rel=1e-9)
    assert np.abs((found.x - RIGHT) / STDERR).max() < 0.01
    assert found.stderr == pytest.approx(STDERR, rel=0.01)
    assert found.correlations == pytest.approx(CORRELATIONS, abs=0.01)
    assert found.undetermined == found.on_bound == []


def test_residuals_take_a_third_of_the_evaluations_of_their_sum():
    def calls(peaks, residuals):
        def solve(model):
            fun = model if residuals else lambda x: np.sum(model(x) ** 2)
            seedswarm.minimize(fun, peaks.initial(), bounds=np.transpose(peaks.bounds()), residuals=residuals)

        return peak_fit.calls_to(1.001 * 2 * peak_fit.reference(peaks).cost, 5000, peaks.residuals, solve)

    fit, plain = (
        np.median([calls(peak_fit.Peaks(500, n), each) for n in range(5)]) for each in (True, False)
    )
    assert 3 * fit < plain < math.inf


def test_corrected_projections_have_the_exact_losses_and_a_linear_model_stays_linear():
    rng = np.random.default_rng(0)
    slopes, places = rng.normal(size=(2, 500)), rng.normal(size=(9, 2))
    residuals = rng.normal(size=500) + places @ slopes
    rows = np.array([projected(each, 0, 64) for each in residuals])
    found = corrected(rows[:, 1:].astype(np.float32).astype(float), rows[:, 0])
    # Six losses settle all of a quadratic in two parameters, so every angle is restored.
    assert found @ found.T == pytest.approx(residuals @ residuals.T / rows[0, 0], abs=1e-4)


def test_many_workers_take_one_turn_a_step_from_several_starts():
    run = InProcessRun.of(RunFile.parse(f"objective = {{ use = '{peak_fit.__file__}:Peaks', count = 500 }}"))
    run.budget, lowest = Budget(turn=128), 2 * peak_fit.reference(peak_fit.Peaks(500)).cost
    assert len(run.search.ask(run.budget).stencils) >= 4
    while not run.records or run.records[-1].loss > 1.01 * lowest:
        run.commit(run.find())
    assert len(run.records) <= 8 and max(record.evaluations for record in run.records) <= 128


@pytest.mark.parametrize("turn", [1, 4, 64])
def test_a_search_that_is_replayed_asks_for_the_same_round(turn):
    text = f"objective = {{ use = '{peak_fit.__file__}:Peaks', count = 200 }}"
    run, replayed = InProcessRun.of(RunFile.parse(text)), InProcessRun.of(RunFile.parse(text))
    run.budget = Budget(turn=turn)
    for _ in range(14):
        run.commit(record := run.find())
        replayed.commit(record)
        assert replayed.search.ask(run.budget) == run.search.ask(run.budget)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_no_answers_however_false_break_the_search(seed):
    run = InProcessRun.of(RunFile.parse(f"objective = {{ use = '{problems.__file__}:Decay', floor = 1.0 }}"))
    run.budget, rng, honest = (
        Budget(turn=[1, 3, 40][seed % 3], strangers=True),
        np.random.default_rng(seed),
        run.answers,
    )

    def false(round):
        answers = honest(round)
        for unit in range(round.parents, round.units):
            if rng.random() < 0.1:
                lies = [-round.reference, 1e-300 - round.reference, -1e150, 1e150, np.inf, 0]
                round.plain(unit, answers[unit])[:] = rng.choice(lies)
            if rng.random() < 0.1:
                round.projected(unit, answers[unit])[:] = rng.choice([0, 1e-40, 3e38, -1])
        return answers

    run.answers = false
    for _ in range(40):
        run.commit(run.find())
    assert min(record.loss for record in run.records) <= run.records[0].loss < math.inf


@pytest.mark.parametrize(("count", "workers"), [(60, 1), (60, 128)])
def test_a_model_too_large_for_a_step_is_measured_again(count, workers):
    rng = np.random.default_rng(1)
    matrix, truth = rng.normal(size=(600, count)), rng.normal(size=count)
    model = lambda x: matrix @ np.sinh(x) - matrix @ np.sinh(truth)  # noqa: E731
    found = fit(model, np.zeros(count), bounds=None, workers=workers, target=1e-6, maxfev=6000)
    assert found.success and found.x == pytest.approx(truth, abs=1e-3)


def test_an_ill_conditioned_polynomial_converges_in_spite_of_the_projections():
    model = lambda x: np.polyval(x, TIMES / 2 - 1) - np.cos(TIMES) - NOISE  # noqa: E731
    right, lowest, stderr, _ = by_scipy(model, np.ones(8))
    found = fit(model, np.ones(8), bounds=None, maxfev=1500)
    assert found.success and found.fun == pytest.approx(lowest, rel=1e-7)
    assert np.abs((found.x - right) / stderr).max() < 0.02 and found.stderr == pytest.approx(stderr, rel=0.02)


@pytest.mark.parametrize("workers", [1, 32])
@pytest.mark.parametrize("place", [100, 6562, 1.7e9])
def test_a_narrow_peak_far_from_zero_is_found_with_its_errors(place, workers):
    def near(x):
        return x[0] * np.exp(-(((6 * TIMES - 12 - x[1]) / x[2]) ** 2)) - seen

    seen = 5 * np.exp(-(((6 * TIMES - 12.8) / 1.5) ** 2)) + NOISE
    _, lowest, stderr, _ = by_scipy(near, [4, 0, 1])
    found = fit(
        lambda x: near(x - [0, place, 0]),
        [4, place, 1],
        bounds=None,
        workers=workers,
        maxfev=400 + 80 * workers,
    )
    assert found.success and found.fun == pytest.approx(lowest, rel=1e-6)
    assert found.stderr == pytest.approx(stderr, rel=0.02)


@pytest.mark.parametrize(("size", "offset"), [(1, 1e-9), (1e9, 0)])
def test_a_parameter_that_starts_far_below_its_size_is_still_determined(size, offset):
    found = fit(lambda x: size * decay(x / [size, 1, size]), [size, 0.5, offset], bounds=None, maxfev=2000)
    assert found.success and found.stderr == pytest.approx(STDERR * [size, 1, size], rel=0.02)


def test_a_quadratic_in_calendar_years_is_solved_and_determined():
    years = np.vander(1990 + 9 * TIMES[::8], 3)
    seen = 0.02 * years[:, 1] + NOISE[::8]
    inverse = np.linalg.pinv(years / years[0]) / years[0][:, None]
    lowest = np.sum((years @ (inverse @ seen) - seen) ** 2)
    found = fit(lambda x: years @ x - seen, np.ones(3), bounds=None, maxfev=1500)
    assert found.success and found.fun == pytest.approx(lowest, rel=1e-5)
    assert found.stderr == pytest.approx(np.sqrt(lowest / 35) * np.linalg.norm(inverse, axis=1), rel=0.02)


def test_fits_that_meet_where_an_amplitude_is_zero_have_not_converged():
    times, bounds = np.linspace(0, 10, 80), [(0, 3), (0.1, 10), (0, 6.3)]
    seen = np.sin(2.3 * times + 1) + NOISE[:80]
    for seed in range(6):
        found = fit(
            lambda x: x[0] * np.sin(x[1] * times + x[2]) - seen,
            [0.5, 7, 3],
            bounds=bounds,
            seed=seed,
            maxfev=400,
        )
        assert found.fun < 1 or not found.success


def test_one_huge_residual_puts_no_parameter_on_a_bound():
    found = fit(lambda x: np.append(decay(x), 9999))
    assert (found.on_bound, found.undetermined) == ([], [0, 1, 2])


def test_a_start_that_fails_does_not_settle_the_number_of_residuals():
    assert fit(lambda x: decay(x) if x[1] > 0.5 else np.nan).x == pytest.approx(RIGHT, rel=1e-4)


@pytest.mark.parametrize("unit", [1e-30, 1e30])
def test_the_unit_of_the_residuals_does_not_matter(unit):
    found = fit(lambda x: unit * decay(x))
    assert found.success and found.stderr == pytest.approx(STDERR, rel=0.01)


@pytest.mark.parametrize("decimals", [2, 3, 5])
@pytest.mark.parametrize("workers", [1, 32])
def test_a_rounded_model_converges_soon_with_sound_errors(decimals, workers):
    def rounded(x):
        return curve([float(f"{each:.6g}") for each in x]).round(decimals) - curve(x) + decay(x)

    found = fit(rounded, workers=workers, maxfev=600 if workers == 1 else 4000)
    assert found.success and np.abs((found.x - RIGHT) / STDERR).max() < 1.5
    assert found.stderr == pytest.approx(STDERR, rel=0.1)


@pytest.mark.parametrize("rate", [1.3, 1.6, 1.9])
@pytest.mark.parametrize("decimals", [1, 2])
def test_coarse_rounding_makes_no_parameter_seem_undetermined(decimals, rate):
    seen = curve([2, rate, 0.5]) + NOISE
    right, _, stderr, _ = by_scipy(lambda x: curve(x) - seen, START)
    found = fit(lambda x: curve(x).round(decimals) - seen, right, maxfev=2500)
    assert not found.undetermined
    assert (decimals == 1 and found.stderr is None) or found.stderr == pytest.approx(stderr, rel=0.25)


@pytest.mark.parametrize("decimals", [2, 20])
def test_nor_does_rounding_of_correlated_parameters_and_of_the_output(decimals):
    def sloping(x):
        x = [float(f"{each:.4g}") for each in x]
        return (curve(x) + x[3] * TIMES / 4).round(decimals) - curve([3, 1, 0.5]) - TIMES / 6 - NOISE

    for seed in range(4):
        assert not fit(sloping, [*START, 1], bounds=[*BOUNDS, (0.2, 2)], seed=seed, maxfev=800).undetermined


@pytest.mark.parametrize("decimals", [3, 20])
def test_a_product_and_an_unused_parameter_are_named_and_the_rest_keep_their_errors(decimals):
    def model(x):
        return decay([x[0] * x[3], x[1], x[2]]).round(decimals)

    found = fit(model, np.append(START, [1.0, 0.5]), bounds=[*BOUNDS, (0.01, 100), (-100, 100)], maxfev=5000)
    assert found.undetermined == [0, 3, 4] and found.on_bound == []
    assert np.isnan(found.stderr[[0, 3, 4]]).all() and np.isnan(found.correlations[0]).all()
    assert found.stderr[1:3] == pytest.approx(STDERR[1:], rel=0.05)


def test_a_parameter_on_a_bound_is_named_and_the_others_errors_hold_it_there():
    found = fit(bounds=[(0.1, 2.5), *BOUNDS[1:]])
    assert (found.x[0], found.on_bound, found.undetermined) == (2.5, [0], [])
    assert found.stderr == pytest.approx(
        [np.nan, *by_scipy(lambda x: decay([2.5, *x]), START[1:])[2]], rel=0.01, nan_ok=True
    )


def test_all_parameters_may_lie_on_bounds():
    found = fit(lambda x: decay([*x, 0.5]), [1, 2.5], bounds=[(0.1, 2), (2, 4)])
    assert (found.on_bound, found.undetermined) == ([0, 1], []) and np.isnan(found.stderr).all()


def test_a_product_is_undetermined_even_if_one_of_its_factors_ends_on_a_bound():
    found = fit(
        lambda x: decay([x[0] * x[3], x[1], x[2]]),
        [1.5, 1.3, 0.5, 2],
        bounds=[(0.1, 1.5), *BOUNDS[1:], (0.1, 2.0)],
    )
    assert (found.undetermined, found.on_bound) == ([0, 3], [])
    assert found.stderr[1:3] == pytest.approx(STDERR[1:], rel=0.05)


def test_a_singular_bound_does_not_spoil_the_others_errors():
    found = fit(
        lambda x: decay(x[:3]) + np.sqrt(x[3]) * np.sign(-NOISE), [*START, 0.1], bounds=[*BOUNDS, (0, 1)]
    )
    assert found.on_bound + found.undetermined == [3] and found.stderr[:3] == pytest.approx(STDERR, rel=0.02)


def test_whole_and_fixed_parameters_have_no_error_and_are_not_named():
    found = fit(bounds=[(0, 20), BOUNDS[1], (0.5, 0.5)], integrality=[True, False, False])
    right, _, stderr, _ = by_scipy(lambda x: decay([3, *x, 0.5]), [1.0])
    assert found.x == pytest.approx([3, *right, 0.5], rel=1e-5) and found.undetermined == found.on_bound == []
    assert found.stderr == pytest.approx([np.nan, *stderr, np.nan], rel=0.01, nan_ok=True)


def test_with_no_residuals_to_spare_there_are_no_errors_and_nothing_is_undetermined():
    found = fit(lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1], bounds=None)
    assert found.x == pytest.approx([1, 1]) and np.isnan(found.stderr).all() and found.undetermined == []


def test_far_more_residuals_than_projections_still_give_the_errors():
    peaks = peak_fit.Peaks(20_000)
    found = fit(peaks.residuals, peaks.initial(), bounds=np.transpose(peaks.bounds()))
    assert found.stderr == pytest.approx(by_scipy(peaks.residuals, peaks.truth)[2], rel=0.1)


@pytest.mark.parametrize(
    "bad", [np.full(300, np.nan), np.full(300, 1e12), np.zeros(299), np.ma.masked_all(300)]
)
def test_points_with_bad_residuals_fail_and_the_fit_goes_round_them(bad):
    found = fit(lambda x: bad if x[1] > 1.5 or x[0] < 0.9 else decay(x))
    assert found.success and found.x == pytest.approx(RIGHT, rel=1e-4)


@pytest.mark.parametrize("maxfev", [1, 2, 7, 20, 45, 60, 90])
def test_the_budget_holds_and_a_run_far_from_its_minimum_gives_no_errors(maxfev):
    calls = []
    found = fit(lambda x: calls.append(x) or decay(x), maxfev=maxfev)
    assert found.nfev == len(calls) <= maxfev
    assert found.stderr is None or found.fun < 1.01 * LOWEST
    assert (found.stderr is None) == (maxfev < 20) or 20 <= maxfev < 90


def test_a_vectorized_function_and_any_shape_of_residuals_give_the_same_fit():
    plain = fit()
    assert np.array_equal(fit(lambda rows: [decay(x) for x in rows], vectorized=True).x, plain.x)
    assert np.array_equal(fit(lambda x: decay(x).reshape(3, -1).tolist()).stderr, plain.stderr)


def test_another_strategy_takes_the_sum_of_squares():
    found = fit(strategy="gradient", maxiter=300)
    assert found.fun == pytest.approx(np.sum(decay(found.x) ** 2)) and found.stderr is None


@pytest.mark.parametrize(
    ("model", "keys", "cause"),
    [
        (decay, {"jac": decay}, "leave out jac"),
        (lambda x: None, {}, "should be real numbers, not None"),
        (lambda x: [1j], {}, "should be real numbers"),
        (lambda x: [], {}, "there are 0 residuals"),
        (lambda x: np.zeros(10_000_001), {}, "should be 1 to 10,000,000"),
        (lambda x: [0, np.nan], {}, "could not be counted.*residual 2 of 2 is nan"),
        (lambda rows: np.zeros(len(rows)), {"vectorized": True}, "rows of residuals"),
    ],
)
def test_a_bad_function_is_refused_with_the_cause(model, keys, cause):
    with pytest.raises(UserError, match=cause):
        fit(model, **keys)


@pytest.mark.parametrize("count", [65, FOLD, 3 * FOLD + 5])
def test_projections_are_on_directions_of_ones_and_keep_lengths(count):
    for place in (0, count // 2, count - 1):
        assert np.abs(projected(np.eye(1, count, place)[0], 1, 64)[1:]) == pytest.approx(1 / 8)
    # Equal residuals would add up if the folding had no signs of its own.
    lengths = [np.sum(projected(np.ones(count), seed, 64)[1:] ** 2) for seed in range(40)]
    assert np.mean(lengths) == pytest.approx(1, abs=0.1) and np.std(lengths) < 0.3


def test_an_answer_is_short_however_many_residuals_there_are():
    assert peak_fit.answer_bytes(1000) == peak_fit.answer_bytes(200_000) < 300


@given(st.integers(0, 10_000))
def test_a_step_keeps_to_its_box_and_its_ball_and_goes_downhill(seed):
    rng = np.random.default_rng(seed)
    slopes, residuals = rng.normal(size=(rng.integers(1, 8), 4)), rng.normal(size=4)
    count, radius = len(slopes), 10 ** rng.uniform(-2, 1)
    low, high = -rng.choice([0, 0.1, 9], count), rng.choice([0, 0.1, 9], count)
    step = trust_region.lowest(slopes @ residuals, slopes @ slopes.T, low, high, radius)
    assert ((low <= step) & (step <= high)).all() and np.linalg.norm(step) <= 1.02 * radius
    assert np.linalg.norm(residuals + step @ slopes) <= np.linalg.norm(residuals) + 1e-12


def test_with_separate_parameters_the_step_is_the_bounded_minimum():
    slopes, residuals = hadamard(4) * np.arange(1.0, 5)[:, None], np.array([3.0, -1, 2, 5])
    step = trust_region.lowest(slopes @ residuals, slopes @ slopes.T, np.full(4, -0.5), np.full(4, 0.1), 9)
    assert step == pytest.approx(lsq_linear(slopes.T, -residuals, (-0.5, 0.1)).x, abs=1e-6)


def test_the_model_finds_the_slopes_of_a_quadratic_and_knows_which_it_lacks():
    def residuals(moves):
        return np.column_stack(
            [1 + moves[:, 0] + 5 * moves[:, 0] ** 2, 2 * moves[:, 1] - moves[:, 0] * moves[:, 1]]
        )

    moves = 1e-3 * np.array([[1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0], [1, 1, 0.0]])
    model = Model(np.array([1.0, 0]), moves, residuals(moves))
    assert model.slopes == pytest.approx(np.array([[1, 0], [0, 2], [0, 0]]), abs=1e-6)
    assert model.least_known(np.ones(3, bool), 1) == [2]
