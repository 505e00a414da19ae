import math
import struct
import tomllib
from pathlib import Path

import numpy as np
import pytest

from benchmarks.search.game_engines import Engine
from seedswarm.core.chain.genesis import Genesis, Proposal
from seedswarm.core.chain.records import Record
from seedswarm.core.decoders.coefficients import shape
from seedswarm.core.decoders.slopes import SizeSettings
from seedswarm.core.errors import ObjectiveError, UserError
from seedswarm.core.limits import MAX_DIRECTIONS, MAX_TOTAL
from seedswarm.objectives.builtin.functions import Rosenbrock, Sphere
from seedswarm.objectives.loading import inspect_objective
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search import strategies
from seedswarm.search.driver import SearchDriver
from seedswarm.search.rounds import Budget
from seedswarm.search.stopping import Stop
from seedswarm.search.strategies.stepsize import StepSize
from seedswarm.storage.seeds_file import SeedsFile
from support import ROOT

EXAMPLES = ROOT / "examples"
OPTIMUM = np.array([0.5, -0.3, 0.2, 0.4, -0.6, 0.1])


class Bowl:
    def __init__(self, spoil=lambda params, loss: loss):
        self._spoil = spoil

    def initial(self, seed):
        return np.zeros(len(OPTIMUM))

    def loss(self, params, sample):
        return self._spoil(params, distance(params))

    def gradient(self, params, sample):
        return 2 * (params - OPTIMUM) + 0 * self.loss(params, sample)


def distance(params):
    return float(np.sum((params - OPTIMUM) ** 2))


def start(objective, settings, seed=1):
    problem = inspect_objective(objective, seed, [], {})
    table = strategies.read(settings).resolved(problem.description).model_dump()
    proposal = Proposal(name="test", seed=seed, use="test.py:Test", keys={})
    return InProcessRun(Genesis.create(proposal, problem.description, table), problem)


def train(objective, settings, generations):
    return start(objective, settings).run(Stop(generations=generations))


def model_of(solo):
    steps = [record.step for record in solo.records]
    return SeedsFile.of_steps(solo.search.genesis, steps, solo.search.head)


def named(cases):
    return pytest.mark.parametrize("settings", cases, ids=lambda case: "-".join(map(str, case.values())))


def options(use, *cases, **common):
    return [{"use": use} | common | case for case in cases]


def each(key, *values):
    return [{key: value} for value in values]


NOISES = each("noise", "walsh", "gaussian", "coordinate")
PROBES = each("probes", "one-sided", "slopes", "backprop")
SLOPE_OPTIONS = [
    *NOISES,
    *PROBES,
    *each("bits", 1, 32),
    *each("shaping", "clip", "none"),
    *each("schedule", "linear", "cosine", "exponential"),
    {"samples": 3, "probes": "one-sided"},
    {"weight_decay": 0.001},
    {"warmup": 10},
    {"population": "auto"},
    {"population": 8, "unit": 3},
]
ALL_OPTIONS = [
    *options("gradient", *SLOPE_OPTIONS, *each("optimizer", "sgd", "momentum")),
    *options("gradient", {"noise": "coordinate", "population": 4}),
    *options("subspace", *SLOPE_OPTIONS),
    *options(
        "vote",
        *NOISES,
        {"runoff": False},
        {"unit": 5},
        {"population": "auto"},
        population=16,
        ballots=2,
        samples=2,
    ),
    *options("snake", *NOISES, *each("population", 3, 4, "auto"), {"samples": 2}, {"refit": 1}),
    *options("snake", {"segments": 12}),
    *options("cma", {}, {"quasi_newton": False}, {"dimensions": 12}, {"samples": 2}, {"population": "auto"}),
]
VOTE = {"use": "vote", "population": 16, "ballots": 2, "samples": 2}
STRATEGIES = [{"use": "gradient"}, {"use": "subspace"}, VOTE, {"use": "snake"}, {"use": "cma"}]
ANSWER_KINDS = [*STRATEGIES, *options("gradient", *PROBES, {"bits": 1}), VOTE | {"runoff": False}]


@named(ALL_OPTIONS)
def test_converges_and_replays(settings):
    solo = train(Bowl(), settings, 200)
    found = solo.parameters.current()
    assert distance(found) < 1e-3 * distance(0)

    model = SeedsFile.from_bytes(model_of(solo).to_bytes())
    assert model.parameters(solo.problem.space).tobytes() == found.tobytes()


@named([*ANSWER_KINDS[:7], {"use": "snake", "refit": 2}, {"use": "subspace", "population": 6}])
@pytest.mark.parametrize(
    "objective", [Sphere(dimensions=6, noise=0.3), Rosenbrock(dimensions=9)], ids=["noisy", "exact"]
)
def test_records_alone_give_the_next_round_and_record(settings, objective):
    solo = train(objective, settings, 70)
    rebuilt = start(objective, settings)
    for record in solo.records:
        rebuilt.commit(record)
    solo.find()  # A search that is dropped leaves no trace.
    assert rebuilt.search.ask() == solo.search.ask()
    assert rebuilt.find() == solo.find()


@named(STRATEGIES)
def test_bounds_and_scale_reach_an_optimum_in_physical_units(settings):
    units = np.logspace(-6, 6, len(OPTIMUM))
    upper = units * [1, 1, 1, 0.25, 1, 1]
    outside = []

    class Physical(Bowl):
        def bounds(self):
            return -units, upper

        def scale(self):
            return units

        def loss(self, params, sample):
            outside.append(np.any((params < -units) | (params > upper)))
            return distance(params / units)

    solo = train(Physical(), settings, 300)
    found = solo.parameters.current()
    assert found / units == pytest.approx(np.minimum(OPTIMUM, upper / units), abs=0.02)
    assert not any(outside)
    assert model_of(solo).parameters(solo.problem.space).tobytes() == found.tobytes()


@named(STRATEGIES)
def test_a_noisy_loss_ends_far_below_one_sample_s_error(settings):
    objective = Sphere(dimensions=6, noise=0.3)
    found = train(objective, settings, 300).parameters.current()
    assert objective.value(found - objective.optimum) < 6 * 0.3**2 / 4


@named(options("gradient", {}) + options("subspace", {}))
def test_weight_decay_pulls_towards_zero(settings):
    found = train(Bowl(), settings | {"weight_decay": 10.0, "adapt": False}, 100).parameters.current()
    assert np.linalg.norm(found) < 0.4 * np.linalg.norm(OPTIMUM)
    assert distance(found) < distance(0)


def fail(*_):
    raise RuntimeError("no licence")


FAILURES = {"nan": lambda: math.nan, "inf": lambda: math.inf, "-inf": lambda: -math.inf, "raise": fail}


@named(ANSWER_KINDS)
@pytest.mark.parametrize("failure", FAILURES)
def test_an_objective_that_always_fails_stops_the_run(settings, failure):
    solo = start(Bowl(lambda *_: FAILURES[failure]()), settings)
    with pytest.raises(ObjectiveError, match="no licence" if failure == "raise" else "was -?(nan|inf)"):
        solo.run(Stop(generations=5))
    assert not solo.parameters.current().any()


@named(ANSWER_KINDS)
def test_failures_now_and_then_only_slow_the_search(settings):
    rng, failures = np.random.default_rng(0), list(FAILURES.values())
    flaky = Bowl(lambda _, loss: failures[rng.integers(4)]() if rng.random() < 0.05 else loss)
    assert distance(train(flaky, settings, 200).parameters.current()) < 0.02 * distance(0)


@named(ANSWER_KINDS)
def test_equal_losses_leave_the_parameters_alone(settings):
    flat = Bowl(lambda *_: 0.1)
    flat.gradient = lambda params, sample: np.zeros_like(params)
    solo = train(flat, settings, 80)
    assert not solo.parameters.current().any()
    assert [record.loss for record in solo.records] == [0.1] * 80


@named(STRATEGIES)
def test_the_search_leaves_a_plateau(settings):
    terraces = Bowl(lambda params, _: distance(np.round(params * 4) / 4))
    assert train(terraces, settings, 200).records[-1].loss < 0.3 * distance(0)


@named([case for case in ANSWER_KINDS if case.get("probes") != "backprop"])
def test_nan_next_to_the_optimum(settings):
    cliff = Bowl(lambda params, loss: math.nan if params[0] > OPTIMUM[0] + 0.001 else loss)
    solo = train(cliff, settings, 300)
    assert distance(solo.parameters.current()) < 1e-3 * distance(0)
    assert math.isfinite(solo.records[-1].loss)


def header(size, count):
    return struct.pack("<fH", size, count)


@pytest.mark.parametrize(
    ("use", "step"),
    [
        *[(use, b"") for use in strategies.SEARCHES],
        ("vote", b"\2\2"),
        ("gradient", b"\0\0\0"),
        ("gradient", header(0.1, 3) + b"\1\1"),
        ("gradient", header(0.1, 1) + b"\1\1"),
        ("gradient", header(0.1, 99) + b"\1" * 99),
        *[("gradient", header(size, 1) + b"\1") for size in (math.nan, math.inf, -1.0, 1e30)],
        ("subspace", b"\0"),
        ("subspace", b"\x0c\0" + header(1.0, 1) + b"\1"),
        ("subspace", b"\0\0" + header(math.nan, 1) + b"\1"),
        ("subspace", b"\0\0" + header(1.5 * MAX_TOTAL, 1) + b"\1"),
        ("subspace", b"\0\0" + header(1e18, 1) + b"\x7f"),
        ("snake", bytes(11)),
        ("snake", struct.pack("<Iq", 1, 5)),
        ("snake", struct.pack("<Iq", 0, MAX_TOTAL + 1)),
        ("snake", struct.pack("<Iq", 0, -(2**63))),
    ],
)
def test_a_malformed_step_is_refused_and_changes_nothing(use, step):
    search = start(Engine("even", 1) if use == "spsa" else Bowl(), {"use": use}).search
    with pytest.raises(ValueError, match=r"step|total"):
        search.commit(Record(step, 1.0, 0.0, 1))
    fresh = SearchDriver(search.genesis)
    assert (search.head, search.ask()) == (fresh.head, fresh.ask())


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"use": "anneal"}, "not a strategy"),
        ({"population": 7}, "should be even"),
        ({"use": "vote", "population": 257}, "3 to 256"),
        ({"probes": "backprop"}, "`gradient` method"),
        ({"ballots": 3}, "ballots"),
    ],
)
def test_bad_settings_are_explained(settings, complaint):
    with pytest.raises(UserError, match=complaint):
        start(Sphere(dimensions=3), settings)


@pytest.mark.parametrize(
    ("shaping", "expected"), [("rank", [-0.5, 0, 2, 2, 3.5]), ("clip", [-1, 0, 2, 2, 12])]
)
def test_shaping_bounds_one_wild_slope(shaping, expected):
    assert shape(np.array([-1, 0, 2, 2, 1e30]), shaping).tolist() == expected


def test_the_run_off_overrules_ballots_that_agree_on_a_bad_child():
    solo = start(Bowl(), {"use": "vote", "ballots": 5})
    round = solo.search.ask()
    answers = solo.answers(round)
    honest = int(answers[-1][0])
    answers[-3:] = [np.array([honest ^ 1, -1e9])] * 3
    runoff = solo.search.tell(answers)
    assert runoff.judged
    assert solo.search.tell(solo.answers(runoff)).step == bytes([honest])


@pytest.mark.parametrize("use", ["gradient", "vote", "subspace", "snake"])
def test_auto_fills_the_budget(use):
    search = start(Sphere(dimensions=5000), {"use": use, "population": "auto"}).search
    assert 3500 <= search.ask(Budget(4096, MAX_DIRECTIONS)).evaluations <= 4096 + 2


def factor_after(losses, gap):
    size = StepSize(SizeSettings(use="gradient"))
    for loss in losses:
        size.learn(Record(b"", loss, gap, 1), moved=True)
    return size.factor(0)


@pytest.mark.parametrize(
    ("losses", "gap", "expected"),
    [
        ([3, 2, 1], 0, 1.1**2),
        ([1, 2], 0, 0.7),
        ([1, 2, 1, 2], 1, 1),
        # Windows of 16, 16, 16 and 24 generations: a fall, then two without progress.
        ([2] * 17 + [0] * 56, 1, 0.7**2),
        ([2] * 57, 1, 1),
        (np.linspace(9, 0, 49), 1, 2),
        (np.linspace(2, 0, 49), 1, 1),
    ],
)
def test_step_size_rules(losses, gap, expected):
    assert factor_after(losses, gap) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("schedule", "quarter"), [("linear", 0.775), ("cosine", 0.868), ("exponential", 0.562)]
)
def test_schedules(schedule, quarter):
    settings = SizeSettings(use="gradient", schedule=schedule, schedule_generations=100, warmup=3)
    found = [settings.scheduled(generation) for generation in (0, 25, 100, 500)]
    assert found == pytest.approx([0.25, quarter, 0.1, 0.1], abs=1e-3)


@pytest.mark.parametrize(("factor", "shift"), [(1, 1.0), (1e6, 1.0), (1e-6, 1.0), (1, 1000.0)])
def test_defaults_solve_a_sphere_at_any_scale(factor, shift):
    class Scaled(Sphere):
        def value(self, z):
            return factor * super().value(z)

    sphere = Scaled(dimensions=100, shift=shift)
    target = 1e-8 * sphere.loss(sphere.initial(0), 0)
    assert start(sphere, {}).run(Stop(loss=target, evaluations=30_000)).search.evaluations < 30_000


def test_defaults_solve_rosenbrock():
    solo = start(Rosenbrock(dimensions=10), {}).run(Stop(loss=1e-3, evaluations=100_000))
    assert solo.search.evaluations < 100_000


@pytest.mark.parametrize("seed", range(2))
def test_a_snake_that_has_converged_does_not_leap_uphill_between_far_lengths(seed):
    bowl = Bowl(lambda params, loss: float(np.sum((params - 3) ** 2)) + 1)
    bowl.bounds = lambda: (-5.0, 4.0)
    solo = start(bowl, {"use": "snake"}, seed).run(Stop(generations=500))
    losses = [record.loss for record in solo.records[200:]]
    assert max(losses) < 1.001 and np.diff(losses).max() < 1e-3


def test_refitting_beats_growing_alone_at_the_same_length():
    sphere = Sphere(dimensions=20)
    grown = train(sphere, {"use": "snake"}, 30)
    refitted = train(sphere, {"use": "snake", "segments": 30, "refit": 4}, 150)
    assert len(grown.search.decoder.totals) == len(refitted.search.decoder.totals) == 30
    losses = [sphere.loss(solo.parameters.current(), 0) for solo in (grown, refitted)]
    assert losses[1] < losses[0] / 2


@pytest.mark.parametrize("refit", [1, 2, 4])
def test_refitting_comes_round_to_the_oldest_segments(refit):
    solo = train(Sphere(dimensions=20), {"use": "snake", "refit": refit}, 40 * (refit + 1))
    segments = [struct.unpack("<Iq", record.step)[0] for record in solo.records]
    assert {0, 1, 2, 3} <= set(segments[10 * (refit + 1) :])


def example(name, generations, old="", new=""):
    run = RunFile.parse((EXAMPLES / f"{name}.toml").read_text().replace(old, new))
    solo = InProcessRun.of(run).run(Stop(generations=generations))
    return solo, solo.problem.objective.report(solo.parameters.current())


@pytest.mark.parametrize("noise", ["walsh", "gaussian"])
def test_digits_by_gradient(noise):
    _, report = example("digits", 250, "[strategy]", f'[strategy]\nnoise = "{noise}"')
    assert report["accuracy"] >= 0.93


def test_digits_by_vote_in_a_byte_a_generation():
    solo, report = example("digits", 200, 'use = "gradient"', 'use = "vote"')
    assert report["accuracy"] >= 0.9
    assert len(model_of(solo).to_bytes()) <= 1000 + 200


def test_cartpole():
    _, report = example("cartpole", 10, "[objective]", "[objective]\nreport_episodes = 20")
    assert report["return"] >= 475


@pytest.mark.parametrize(
    ("name", "accuracy", "step"), [("fashion", 0.75, 4102), ("fashion-subspace", 0.65, 758)]
)
def test_fashion_by_projected_gradients(name, accuracy, step):
    if not Path(tomllib.loads((EXAMPLES / f"{name}.toml").read_text())["objective"]["data"]).exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    solo, report = example(name, 120)
    assert report["accuracy"] >= accuracy
    assert {len(record.step) for record in solo.records} == {step}
