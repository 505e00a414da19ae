"""The default search with many workers, few digits and whole numbers."""

import pickle

import numpy as np
import pytest
from scipy.optimize import rosen

from benchmarks.shared.problems import curved_valley, smooth
from seedswarm import Optimizer, UserError, load, minimize
from seedswarm.core.decoders.cma import steps
from seedswarm.core.rounds.round import Round
from seedswarm.core.wire import codec
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.driver import SearchDriver
from seedswarm.search.rounds import Budget
from seedswarm.search.strategies.cma.minima import Minima
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm


def turns(parallel, loss, start, target, **keys):
    optimizer, taken = Optimizer(start, parallel=parallel, **keys), 0
    while taken < 2000:
        losses = [loss(x) for x in optimizer.ask()]
        taken += -(-len(losses) // parallel)
        if min(losses) <= target:
            return taken
        optimizer.tell(losses)
    return np.inf


def test_each_wider_pool_takes_fewer_turns():
    valleys = [curved_valley.Valley(number=number) for number in range(3)]
    taken = [
        np.median([turns(width, each.loss, each.initial(0), 1e-8) for each in valleys])
        for width in (1, 8, 64, 512)
    ]
    assert taken == sorted(taken, reverse=True) and taken[-1] <= 40 < taken[-2]


@pytest.mark.parametrize("parallel", [30, 64, 200, 1000])
def test_a_wide_round_is_one_turn_and_fills_it(parallel):
    optimizer, widths = Optimizer(np.zeros(10), parallel=parallel), []
    for _ in range(15):
        widths.append(len(candidates := optimizer.ask()))
        optimizer.tell([rosen(x) for x in candidates])
    assert optimizer.nit == 15 and 0.9 * parallel <= np.median(widths) <= parallel


def test_minimize_passes_its_workers_on_and_its_result_is_rebuilt(tmp_path):
    alone, together = (minimize(rosen, np.zeros(6), workers=count, target=1e-8) for count in (1, 100))
    assert together.success and together.nit < alone.nit and together.nfev / 100 < alone.nfev / 10
    together.save(tmp_path / "m.seeds")
    assert load(tmp_path / "m.seeds", x0=np.zeros(6)).tobytes() == together.x.tobytes()


@pytest.mark.parametrize("parallel", [0, -1, 2.5, "8"])
def test_a_pool_has_a_whole_number_of_workers(parallel):
    with pytest.raises(UserError, match="parallel"):
        Optimizer([0.0], parallel=parallel)


def test_a_pickled_optimizer_keeps_its_pool():
    optimizer = Optimizer(np.zeros(4), parallel=90)
    for _ in range(6):
        optimizer.tell([rosen(x) for x in optimizer.ask()])
    assert np.array_equal(pickle.loads(pickle.dumps(optimizer)).ask(), optimizer.ask())


@pytest.mark.parametrize("seed", range(3))
def test_the_search_follows_from_its_records_while_the_swarm_changes(seed):
    run, rng = InProcessRun.of(curved_valley.run_file(seed, count=4)), np.random.default_rng(seed)
    for _ in range(12):
        for _ in range(10):
            run.budget = Budget(turn=int(rng.choice([1, 3, 9, 40, 300])))
            run.commit(run.find())
        replayed = SearchDriver(run.search.genesis)
        for record in run.records:
            replayed.commit(record)
        assert replayed.ask(run.budget) == run.search.ask(run.budget)
    assert run.records[-1].loss < 1e-8


@pytest.mark.parametrize(("count", "population"), [(10, "auto"), (64, "auto"), (512, "auto"), (60, 16)])
def test_the_widest_swarm_makes_legal_steps_and_rounds(count, population):
    optimizer = Optimizer(np.zeros(count), parallel=20_000, strategy="cma", population=population)
    for _ in range(4):
        candidates = optimizer.ask()
        optimizer.tell(np.sum(np.arange(1, count + 1) * (candidates - 1) ** 2, axis=1))
    assert optimizer.nit == 4 and optimizer.fun < count * (count + 1) / 2


def test_a_lease_has_only_its_own_stencils_and_locates_the_same_points():
    run = InProcessRun.of(curved_valley.run_file(1))
    run.budget = Budget(turn=1000)
    for _ in range(4):
        run.commit(run.find())
    round, locate = run.search.ask(run.budget), run.search.decoder.locate
    assert len(round.stencils) > 20 and Round.unpack(round.pack()) == round
    for units in ([round.parents], [round.units - 1], list(range(round.parents, round.units, 37))):
        codec.encode_lease(update := pb.Update(), round, units, None)
        sent, _ = codec.decode_lease(update, round.seed, round.generation, None)
        assert all(np.array_equal(locate(sent, unit), locate(round, unit)) for unit in units)
        assert update.ByteSize() < 200 + 100 * len(units)


@pytest.mark.parametrize(
    "step",
    [
        steps.Composite(shifts=(steps.Shift(1, 0, np.ones(4)),)),
        steps.Composite(shifts=(steps.Shift(2, 32, np.ones(4)),)),
        steps.Composite(shifts=(steps.Shift(2, 0, np.ones(4)), steps.Shift(3, 0, np.full(4, np.nan)))),
        steps.Composite(taken=32),
        steps.Composite(steps.TAKE_CANDIDATE, memo=b"no candidate"),
    ],
)
def test_a_malformed_composite_is_refused_and_changes_nothing(step):
    decoder = InProcessRun.of(curved_valley.run_file(1, count=4)).search.decoder
    with pytest.raises(ValueError, match=r"shift|candidate"):
        decoder.advance(step.pack())
    assert not decoder.generation and not decoder.base(2).any()


@pytest.mark.parametrize("name", ["bowl", "oscillation"])
def test_six_digits_or_a_whole_number_cost_little(name):
    exact, *others = (
        np.median([smooth.evaluations(name, variant, seed) for seed in range(5)])
        for variant in smooth.VARIANTS
    )
    assert max(others) <= 1.5 * exact < 400


@pytest.mark.parametrize("whole", [0, 2, 4])
def test_the_other_parameters_follow_a_whole_number_along_a_valley(whole):
    result = minimize(rosen, np.zeros(5), bounds=(-5, 5), integrality=np.arange(5) == whole, target=1e-8)
    assert result.x == pytest.approx(np.ones(5), abs=1e-3) and result.nfev < 600


def test_slight_noise_does_not_keep_the_first_descent_from_a_narrow_valley():
    problem, rng = smooth.bowl(np.random.default_rng(0)), np.random.default_rng(0)
    result = minimize(lambda x: problem.loss(x) + 1e-6 * rng.normal(), np.zeros(10), maxfev=800)
    assert problem.loss(result.x) < 1.01


def test_a_descent_that_has_failed_is_tried_again_where_sampling_leads():
    def rough_outside(x):
        distance = np.sum(np.logspace(0, 4, 6) * (x - 1) ** 2)
        return distance if distance < 100 else np.ceil(distance / 50) * 50

    with_descents, without = (
        minimize(rough_outside, np.full(6, -3.0), strategy="cma", quasi_newton=descends, target=1e-12).nfev
        for descends in (True, False)
    )
    assert with_descents < 0.8 * without


def test_the_scan_leaves_the_local_minima_of_parameters_that_do_not_interact():
    def rastrigin(x):
        return np.sum((x - 1.3) ** 2 + 10 - 10 * np.cos(2 * np.pi * (x - 1.3)))

    assert turns(256, rastrigin, np.full(10, -3.0), 1e-8, bounds=(-5, 5)) <= 100


@pytest.mark.parametrize("strategy", ["subspace", "snake"])
@pytest.mark.parametrize("optimum", [[0.0074, 0.9587], [0.997, 0.02, 0.99, 0.004], [1.3, 0.98, 0.4]])
def test_a_strategy_of_totals_does_not_stick_on_a_bound(strategy, optimum):
    start = np.full(len(optimum), 0.5)
    result = minimize(
        lambda x: np.sum((x - optimum) ** 2), start, bounds=(0, 1), strategy=strategy, maxfev=9000
    )
    assert result.x == pytest.approx(np.minimum(optimum, 1), abs=3e-4)


def test_a_round_with_its_audits_takes_one_turn_among_new_strangers():
    scenario = Scenario((Group(nodes=60, workers=4),), evaluation_ms=60_000)
    swarm = VirtualSwarm(curved_valley.run_file(2), scenario)
    swarm.run()
    result = swarm.result()
    assert result["loss"] <= curved_valley.TARGET and sum(node["rechecks"] for node in result["nodes"]) > 300
    assert result["seconds"] / 60 <= 1.15 * result["generation"] + 4 <= 50


@pytest.mark.parametrize(("odd", "most"), [(1, 1.5), (10, 2)])
def test_machines_that_round_to_float32_cost_little_and_are_no_noise(odd, most):
    rounded = Group(name="odd", nodes=odd, liar=f"{curved_valley.__file__}:Float32")
    same, mixed = (
        VirtualSwarm(curved_valley.run_file(2, 6, floor=1.0), Scenario(groups, evaluation_ms=60_000))
        for groups in ((Group(nodes=20),), (Group(nodes=20 - odd), rounded))
    )
    assert same.run() and mixed.run()
    assert mixed.result()["seconds"] <= most * same.result()["seconds"]
    assert not mixed.coordinator.core.generations.ledger.search.noisy
    assert {node["state"] for node in mixed.result()["nodes"]} == {"anchor", "trusted"}


@pytest.mark.parametrize(("nodes", "told"), [(30, False), (200, True)])
def test_the_owner_is_told_when_more_workers_cannot_help_and_they_rest(nodes, told):
    text = 'objective = { use = "rosenbrock", dimensions = 2 }\nstop = { generations = 12 }'
    swarm = VirtualSwarm(
        RunFile.parse(text), Scenario((Group(nodes=nodes, workers=8),), evaluation_ms=60_000)
    )
    while (
        swarm.coordinator.core.generations is None or swarm.coordinator.core.generations.ledger.generation < 8
    ):
        swarm.clock.step()
    assert ("more workers cannot help" in swarm.coordinator.folder.store.note("situation", "")) == told
    assert max(entry.record.evaluations for entry in swarm.coordinator.folder.store.entries(after=0)) < 500


@pytest.mark.parametrize(("parallel", "most"), [(1, 1.5), (7, 1.5), (64, 2)])
def test_six_digits_are_noticed_from_a_round_start(parallel, most):
    def printed(x):
        return smooth.six_digits(rosen(np.array([smooth.six_digits(value) for value in x])))

    exact, rounded = (turns(parallel, loss, np.zeros(5), 1e-4, bounds=(-5, 5)) for loss in (rosen, printed))
    assert rounded <= most * exact


@pytest.mark.parametrize("count", [1, 2, 4])
def test_a_descent_that_is_given_up_on_the_known_minimum_confirms_it(count):
    result = minimize(rosen, np.zeros(3), workers=count)
    assert result.success and result.nfev < 700


@pytest.mark.parametrize("parallel", range(2, 16))
def test_no_width_leaves_sampling_out(parallel):
    assert turns(parallel, lambda x: np.floor(20 * np.abs(x - 3)).sum(), np.zeros(2), 0) < 300
    assert minimize(np.sum, [0.0, 0.0], bounds=(0, 0), workers=parallel).nfev < 500


def test_a_run_of_sampling_is_no_second_opinion_on_its_own_best_point():
    minima = Minima(InProcessRun.of(curved_valley.run_file(1, count=2)).search.decoder)
    minima.descended(3.0, place := np.ones(2), is_independent=False, polishes=True, rounding=0.0)
    minima.sampled(3.0, place)
    assert not minima.verdict
    minima.sampled(3.0, place)
    assert minima.verdict
