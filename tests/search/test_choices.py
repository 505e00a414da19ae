"""The default search with choices and fixed parameters, in this process and through a real program."""

import json
import shlex
import sys
from collections import Counter

import numpy as np
import pytest

from seedswarm.core.arithmetic.space import digest
from seedswarm.core.decoders.cma import steps
from seedswarm.core.errors import ObjectiveError, UserError
from seedswarm.objectives.loading import inspect_objective
from seedswarm.objectives.ranges import Ranges
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.driver import SearchDriver
from seedswarm.search.rounds import Budget
from seedswarm.search.strategies.cma import places, polling, scanning
from seedswarm.search.strategies.cma.choices import Choices
from seedswarm.search.strategies.cma.requests import Reply
from support.staging import Run

UNIT = {"min": 0, "max": 1}
WORKERS = pytest.mark.parametrize("workers", [1, 8, 64])


def among(values):
    return {"choices": list(values)}


class Named:
    """A function of named values as an objective, mapped as a program's are. It keeps what it was asked."""

    def __init__(self, table, function, noise=0.0, noisy=False):
        self.ranges, self.function, self.noise, self.noisy = Ranges(table), function, noise, noisy
        self.asked = []

    def initial(self, seed):
        return self.ranges.start

    def bounds(self):
        return self.ranges.bounds

    def grains(self):
        return self.ranges.grains

    def unordered(self):
        return self.ranges.unordered

    def loss(self, params, sample):
        self.asked.append(values := self.ranges.values(params))
        if not self.noise:
            return self.function(**values)
        # Each point has noise of its own, so sharing a sample does not cancel it.
        return self.function(**values) + np.random.default_rng([sample, *params.view("u8")]).normal(
            0, self.noise
        )


def begin(objective, workers=1, seed=0):
    file = RunFile.parse(f"seed = {seed}\nobjective.use = 'sphere'")
    problem = inspect_objective(objective, seed, [], {})
    return InProcessRun(file.genesis(problem.description), problem, workers=workers)


def found(run):
    return run.problem.objective.ranges.values(run.parameters.current())


def spend(run, evaluations):
    while run.search.evaluations < evaluations and not run.search.convergence.rest:
        run.commit(run.find())
    return run


def converged(table, function, workers=1, seed=0, within=30_000):
    run = spend(begin(Named(table, function), workers, seed), within)
    assert run.search.convergence.reason
    return run


def bowls(count):
    """A narrow bowl for each choice, each in its own place. The last is the lowest."""
    rng = np.random.default_rng(count)
    centres, floors = rng.uniform(0.1, 0.9, (count, 2)), np.append(rng.uniform(1.1, 2, count - 1), 1)
    return lambda kind, x, y: floors[kind] + 30 * ((x - centres[kind, 0]) ** 2 + (y - centres[kind, 1]) ** 2)


@WORKERS
@pytest.mark.parametrize("count", [2, 5, 64])
def test_it_finds_a_choice_that_pays_only_once_the_rest_has_followed(count, workers):
    run = converged({"kind": among(range(count)), "x": UNIT, "y": UNIT}, bowls(count), workers)
    assert found(run)["kind"] == count - 1 and bowls(count)(**found(run)) == pytest.approx(1)


def test_the_order_of_the_choices_does_not_matter():
    """As a whole number, this choice would be a smooth slope in one order and rugged in the other."""

    def cost(order, seed):
        objective = Named({"kind": among(order), "x": UNIT}, lambda kind, x: kind / 30 + (x - 0.3) ** 2)
        spend(begin(objective, seed=seed), 60)
        return next((place for place, each in enumerate(objective.asked) if each["kind"] == 0), np.inf)

    shuffled = [29, *np.random.default_rng(0).permutation(29).tolist()]
    one, other = ([cost(order, seed) for seed in range(20)] for order in (range(29, -1, -1), shuffled))
    assert max(one + other) < 40 and np.mean(one) == pytest.approx(np.mean(other), abs=7)


@WORKERS
def test_only_choices(workers):
    costs = np.random.default_rng(0).random((4, 12))
    table = {name: among(range(12)) for name in "abcd"}
    run = converged(
        table, lambda **values: costs[range(4), list(values.values())].sum(), workers, within=1500
    )
    assert list(found(run).values()) == costs.argmin(axis=1).tolist()


def test_a_few_combinations_are_each_tried_about_once():
    costs = np.random.default_rng(1).random((3, 4))
    run = converged({"a": among(range(3)), "b": among(range(4))}, lambda a, b: costs[a, b], within=30)
    assert costs[tuple(found(run).values())] == costs.min()


@WORKERS
def test_several_choices_with_a_whole_number_and_conditional_parameters(workers):
    def loss(model, scaler, bias, degree, gamma, c):
        own = {"linear": 0.3, "poly": 0.1 * (degree - 4) ** 2, "rbf": 0.1 + (gamma - 0.7) ** 2}[model]
        return 1 + own + (c - 0.2 - 0.1 * scaler) ** 2 + 0.05 * (scaler != 2) + 0.02 * bias

    table = {
        "model": among(["linear", "rbf", "poly"]),
        "scaler": among(range(5)),
        "bias": among([True, False]),
    }
    table |= {"degree": {"min": 1, "max": 9, "integer": True}, "gamma": UNIT, "c": UNIT}
    assert loss(**found(converged(table, loss, workers))) == pytest.approx(1)


@WORKERS
@pytest.mark.parametrize("failing", [{0}, {1}, {0, 1, 2, 3}])
def test_a_choice_under_which_everything_fails(failing, workers):
    def loss(kind, x, y):
        return np.nan if kind in failing else bowls(5)(kind, x, y)

    run = converged({"kind": among(range(5)), "x": UNIT, "y": UNIT}, loss, workers)
    assert loss(**found(run)) == pytest.approx(1)


@pytest.mark.parametrize("noisy", [False, True])
@pytest.mark.parametrize("others", [{}, {"x": UNIT}])
def test_a_run_in_which_every_choice_fails_ends(others, noisy):
    with pytest.raises(ObjectiveError, match="every evaluation failed"):
        spend(begin(Named({"kind": among("abc"), **others}, lambda **_: np.nan, noisy=noisy)), 2000)


@WORKERS
def test_a_staircase_with_a_wide_plateau(workers):
    def loss(kind, x, y):
        return min(1.0, np.floor(10 * (bowls(4)(kind, x, y) - 1)) / 40)

    run = converged({"kind": among(range(4)), "x": UNIT, "y": UNIT}, loss, workers)
    assert loss(**found(run)) == 0


@WORKERS
@pytest.mark.parametrize("declared", [False, True])
def test_under_noise_it_finds_the_best_choice_although_the_first_fails(declared, workers):
    def loss(kind, x, y):
        return bowls(5)(kind, x, y) if kind else np.nan

    table = {"kind": among(range(5)), "x": UNIT, "y": UNIT}
    run = spend(begin(Named(table, loss, 0.1, declared), workers), 2500 + 100 * workers)
    assert found(run)["kind"] == 4 and loss(**found(run)) < 1.1


def test_under_noise_it_changes_two_choices_at_once_if_both_of_the_first_fail():
    def loss(a, b, x):
        return (x - 0.3) ** 2 if a and b else np.nan

    run = spend(begin(Named({"a": among(range(3)), "b": among(range(3)), "x": UNIT}, loss, 0.1, True)), 1500)
    assert loss(**found(run)) < 0.02


@WORKERS
def test_under_noise_with_only_choices(workers):
    def loss(a, b):
        return 0.2 * (a != 13) + 0.2 * (b != "y")

    run = spend(
        begin(Named({"a": among(range(20)), "b": among("xyz")}, loss, 0.1), workers), 1000 + 50 * workers
    )
    assert found(run) == {"a": 13, "b": "y"}


def test_an_average_never_lies_between_two_choices():
    decoder = begin(Named({"kind": among("abcde"), "x": UNIT}, None)).search.decoder
    for vector, expected in (([0, 0.25], [0, 0.0625]), ([0.75, 0], [0.75, 0.25])):
        jump = steps.Jump(0, 1.0, np.array(vector), None, b"")
        decoder.advance(jump.pack(steps.TAKE_MEAN | 1 << steps.AVERAGING_SHIFT))
        assert decoder.best.tolist() == expected


def tried(run, request):
    """The values at each of a request's points."""
    decoder, objective = run.search.decoder, run.problem.objective
    points = [each for stencil in request.stencils for each in decoder.points(stencil, range(stencil.count))]
    return [objective.ranges.values(objective.ranges.start + point) for point in points]


def test_the_scan_the_poll_and_random_starts_reach_every_choice():
    run = begin(Named({"kind": among(range(9)), "x": UNIT}, None))
    decoder = run.search.decoder
    poll = polling.find(decoder, 0.0)
    asked = tried(run, next(poll))
    for each in (asked, tried(run, next(scanning.find(decoder, 16)))):
        assert sorted(values["kind"] for values in each if values["x"] == 0.5) == list(range(1, 9))
    with pytest.raises(StopIteration) as done:
        poll.send(Reply(np.array([1 - 1e-9 * (values["kind"] == 6) for values in asked]), 1.0, None))
    finding = done.value.value
    assert not polling.is_minimum(finding.memo) and Choices(decoder).key(finding.shift.vector) == (6,)
    starts = (
        places.random_place(decoder, number, places.usual_spreads(decoder), 0.2, decoder.best)
        for number in range(900)
    )
    counts = Counter(map(Choices(decoder).key, starts))
    assert len(counts) == 9 and 70 < min(counts.values()) <= max(counts.values()) < 130


@pytest.mark.parametrize("noise", [0.0, 0.1])
def test_the_search_follows_from_its_records(noise):
    table = {"kind": among(range(5)), "x": UNIT, "y": UNIT, "z": {"min": 2, "max": 2}}
    run = begin(Named(table, lambda z, **values: bowls(5)(**values), noise))
    rng = np.random.default_rng(0)
    for _ in range(20):
        for _ in range(3):
            run.budget = Budget(turn=int(rng.choice([1, 1, 3, 8, 64, 400])))
            run.find()
            run.commit(run.find())
        replayed = SearchDriver(run.search.genesis)
        for record in run.records:
            replayed.commit(record)
        assert replayed.ask(run.budget) == run.search.ask(run.budget)


@WORKERS
@pytest.mark.parametrize("free", [UNIT, {"min": 0, "max": 30, "integer": True}], ids=["real", "whole"])
def test_fixed_parameters_cost_no_evaluations(free, workers):
    def loss(x, y, **_):
        return 1 + (x - 0.3 * free["max"]) ** 2 + 3 * (y - x) ** 2

    fixed = {f"f{number}": {"min": number, "max": number} for number in range(12)} | {"only": among(["one"])}
    costs = [
        np.median([converged(table, loss, workers, seed).search.evaluations for seed in range(3)])
        for table in ({"x": free, "y": free}, {"x": free, "y": free} | fixed)
    ]
    assert costs[1] <= 1.25 * costs[0]


@WORKERS
def test_with_all_parameters_fixed_it_rests_at_once(workers):
    objective = Named({"a": {"min": 3, "max": 3}, "b": among(["one"])}, lambda a, b: 5.0)
    run = spend(begin(objective, workers), 1000)
    assert run.search.convergence.rest and run.search.evaluations <= 3
    assert all(values == {"a": 3, "b": "one"} for values in objective.asked)


@pytest.mark.parametrize("grain", [0.0, 0.4, 1.0, 0.01])
def test_an_objectives_own_choice_needs_a_grain_for_each_value(grain):
    objective = Named({"kind": among("abc")}, None)
    objective.ranges.grains = [grain]
    with pytest.raises(UserError, match="parameter 0 is unordered"):
        begin(objective)


PROGRAM = """
for line in iter(input, ""):
    open(LOG, "a").write(line + "\\n")
    values = dict(word.split("=") for word in line.split())
    loss = {"fast": 2, "exact": 1, "rough-2.0": 3}[values["solver"]] + (float(values["x"]) - 0.25) ** 2
    print(loss, flush=True)
"""
SOLVERS = 'choices = ["fast", "rough-2.0", "exact"]'


def program(solver=SOLVERS, x="min = 0, max = 1", more=""):
    line = json.dumps(shlex.join([sys.executable, "-S", "-E", "program.py"]))
    parameters = f"parameters.solver = {{ {solver} }}\nparameters.x = {{ {x} }}\n{more}"
    return f'use = "command"\nprogram = {line}\nkeep_running = true\n{parameters}'


@pytest.fixture
def run(tmp_path):
    (tmp_path / "home").mkdir()
    folder = Run(tmp_path / "home")
    folder.write("program.py", f"LOG = {str(tmp_path / 'log')!r}\n{PROGRAM}")
    return folder


CMA = 'use = "cma"'


def values_of(run, objective, generations=0):
    file = run.read(CMA, objective)
    return build(file.proposal, file.local).objective.by_name(run.train(generations))


def test_what_a_program_reads(run, tmp_path):
    more = """
        parameters.size = { choices = [16, 0.5, 2.0, 1e-7] }
        parameters.warm = { choices = [true, false] }
        parameters.cells = { min = 40, max = 40, integer = true }
        parameters.g = { min = 9.81, max = 9.81, log = true }
    """
    run.found(CMA, program(more=more)).train(3)
    read = {word for word in (tmp_path / "log").read_text().split() if not word.startswith(("x=", "sample="))}
    assert read == {
        *("solver=fast", "solver=rough-2.0", "solver=exact", "size=16", "size=0.5", "size=2.0", "size=1e-07"),
        *("warm=true", "warm=false", "cells=40", "g=9.81"),
    }


@pytest.mark.parametrize(
    ("solver", "cause"),
    [
        ("choices = []", "0 choices"),
        ('choices = "fast"', "choices"),
        (f"choices = {list(range(65))}", "1 to 64"),
        ('choices = ["a b"]', "cannot be a choice"),
        ('choices = ["../a"]', "cannot be a choice"),
        ("choices = [[1]]", "cannot be a choice"),
        ('choices = [1, "1"]', "twice"),
        ('choices = ["a"], start = "b"', "is not one of a"),
        ('choices = ["a", "b"], min = 0', "no other key"),
    ],
)
def test_bad_choices_are_refused(run, solver, cause):
    with pytest.raises(UserError, match=rf"(?s)objective\.parameters\.solver.*{cause}"):
        run.found(CMA, program(solver))


def test_a_program_that_fails_under_its_first_choice(run):
    objective = program('choices = ["unknown", "fast", "exact"]')
    run.found(CMA, objective)
    assert values_of(run, objective, 14) == {"solver": "exact", "x": pytest.approx(0.25, abs=1e-3)}


def test_a_strategy_that_would_order_the_choices_is_refused(run):
    with pytest.raises(UserError, match="as if they had an order"):
        run.found('use = "gradient"', program())


def test_an_exported_json_is_a_start(run):
    file = run.read(CMA, program())
    objective = build(file.proposal, file.local).objective
    exported = objective.by_name(run.found(CMA, program()).train(4))
    (run.home / "best.json").write_text(json.dumps(exported))
    file = run.read(CMA, program('choices = ["rough-2.0", "exact"]'), 'start = "best.json"')
    problem = build(file.proposal, file.local)
    assert problem.objective.by_name(problem.space.start) == exported and exported["solver"] == "exact"
    with pytest.raises(UserError, match="'exact' is not one of fast, rough"):
        file = run.read(CMA, program('choices = ["fast", "rough-2.0"]'), 'start = "best.json"')
        build(file.proposal, file.local)


@pytest.mark.parametrize(
    ("objective", "kept", "ends"),
    [
        (program('choices = ["exact", "fast", "rough-2.0"]'), ("exact", 0.25), ("exact", 0.25)),
        (program('choices = ["rough-2.0", "fast"]'), ("rough-2.0", 0.25), ("fast", 0.25)),
        (program('choices = ["fast"]'), ("fast", 0.25), ("fast", 0.25)),
        (program(x="min = 0.6, max = 0.6"), ("exact", 0.6), ("exact", 0.6)),
    ],
    ids=["reordered", "removed", "one left", "fixed"],
)
def test_an_amendment_keeps_the_values_that_are_still_allowed(run, objective, kept, ends):
    run.found(CMA, program()).train(14)
    run.amend(CMA, objective)
    for generations, expected in ((0, kept), (14, ends)):
        assert tuple(values_of(run, objective, generations).values()) == pytest.approx(expected, abs=1e-3)
    assert run.by_the_page() == digest(run.train(0))


def test_an_amendment_frees_fixed_parameters(run):
    run.found(CMA, program('choices = ["rough-2.0"]', "min = 0.9, max = 0.9")).train(3)
    run.amend(CMA, program())
    assert values_of(run, program()) == {"solver": "rough-2.0", "x": 0.9}
    assert values_of(run, program(), 14) == {"solver": "exact", "x": pytest.approx(0.25, abs=1e-3)}
