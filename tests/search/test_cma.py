"""`cma` and `auto`: the kernels, the search, and swarms that use them."""

import copy
import math
import pickle

import numpy as np
import pytest
import scipy.optimize
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.shared.problems import easy
from seedswarm import Optimizer, UserError, load, minimize, normal
from seedswarm.core.arithmetic import adaptation
from seedswarm.core.decoders.cma import steps
from seedswarm.kernels import adaptation as kernels
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search import strategies
from seedswarm.search.rounds import Budget
from seedswarm.search.stopping import Stop
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm_harness.scenario import Group, Scenario
from support import alone, by_name, play, run_text

CMA, VALLEY = 'use = "cma"', 'use = "rosenbrock", dimensions = 6'
SAMPLING = 'use = "cma", quasi_newton = false'


def bowl(x):
    return np.sum((x - 3) ** 2)


def started(strategy, objective=VALLEY):
    return InProcessRun.of(RunFile.parse(run_text(None, strategy, objective)))


@pytest.mark.parametrize(("count", "population"), [(1, 4), (3, 6), (17, 12), (64, 300)])
def test_the_kernels_give_the_bits_of_numpy(count, population):
    rng = np.random.default_rng(count)
    state = rng.normal(size=count), np.zeros(count), np.diag(10 ** rng.uniform(-20, 17, count))
    draws = [(rng.normal(size=(population // 2, count)), rng.permutation(population)) for _ in range(5)]

    def results(backend):
        mean, path, matrix = (each.copy() for each in state)
        for directions, order in draws:
            offsets = backend.transform(directions, matrix)
            for bound in (1e30, 0.5):
                yield from backend.sample(mean, 0.3, offsets, np.full(count, -bound), np.full(count, bound))
            backend.adapt((mean, path, matrix), directions, offsets, order, 0.3)
            yield from (offsets, backend.spreads(matrix), mean, path, matrix)

    for ours, theirs in zip(results(adaptation), results(kernels), strict=True):
        assert np.array(ours).tobytes() == np.array(theirs).tobytes()


def test_the_portable_logarithm_is_accurate():
    for value in (1, 1.5, 2, 2.5, 1023, 4096.5):
        assert adaptation.portable_log(value) == pytest.approx(math.log(value), rel=1e-15, abs=0)


@pytest.mark.parametrize("population", [4, 10, 256, 258])
def test_a_ranking_takes_at_most_two_bytes_a_candidate_and_sixteen(population):
    records = started(f"{SAMPLING}, population = {population}").run(Stop(generations=5)).records
    assert all(len(record.step) <= 2 * population + 16 for record in records[1:])


@given(st.lists(st.binary(min_size=1, max_size=60), max_size=4), st.integers(0, 63))
def test_a_strangers_steps_are_refused_or_give_finite_parameters(noise, flags):
    run = started(CMA)
    for data in noise:
        step = bytes([flags, 4 * (not flags & steps.JUMP), 0]) + data * 60
        try:
            move = run.search.decoder.advance(step[: run.search.decoder.step_bytes(memoryview(step))])
        except ValueError:
            continue
        assert move is None or np.isfinite(move.target.astype(np.float32)).all()


def test_sampling_alone_learns_a_narrow_rotated_valley():
    axes = np.linalg.qr(normal(1, 100).reshape(10, 10))[0] * np.logspace(0, 3, 10)
    result = minimize(lambda x: bowl(x @ axes), np.zeros(10), strategy="cma", quasi_newton=False, target=1e-8)
    assert result.success and result.nfev < 6000


def test_restarts_double_the_population_and_never_lose_the_best():
    run = started(CMA, 'use = "rastrigin", dimensions = 6').run(Stop(evaluations=12_000))
    sizes = {int.from_bytes(r.step[1:3], "little") for r in run.records if not r.step[0] & steps.JUMP}
    assert sorted(sizes - {0})[:2] == [8, 16]
    final = run.problem.objective.loss(run.parameters.current(), 0)
    assert final <= min(record.loss for record in run.records) * (1 + 1e-9)


def test_whole_numbers_do_not_freeze(tmp_path):
    keys, seen = {"bounds": (0, 40), "integrality": [1, 1, 1, 1, 0]}, []
    optimum = np.array([3, 17, 0, 40, 2.5])
    result = minimize(lambda x: seen.append(x) or np.logspace(0, 6, 5) @ (x - optimum) ** 2, [9] * 5, **keys)
    assert result.success and result.x == pytest.approx(optimum, abs=1e-6)
    assert (np.array(seen)[:, :4] % 1 == 0).all()
    result.save(tmp_path / "m.seeds")
    assert (load(tmp_path / "m.seeds", x0=[9] * 5, **keys) == result.x).all()


def test_noise_that_was_not_declared_is_noticed():
    rng = np.random.default_rng(0)
    result = minimize(lambda x: bowl(x) + rng.normal(), np.zeros(5), maxfev=8000)
    assert not result.success and bowl(result.x) < 0.2


def test_a_subspace_of_a_large_problem_is_searched():
    run = started(f"{CMA}, dimensions = 40", "dimensions = 2000").run(Stop(evaluations=600))
    assert 0.01 < 1 - run.records[-1].loss / run.records[0].loss < 0.05


def test_an_automatic_population_fills_the_workers():
    run = started(f'{SAMPLING}, population = "auto"').run(Stop(generations=2))
    assert [run.search.ask(Budget(turn=workers)).width for workers in (1, 101)] == [8, 100]


@pytest.mark.parametrize(
    ("strategy", "objective", "chosen"),
    [
        ('use = "auto"', VALLEY, "cma"),
        ('use = "auto", population = "auto"', "dimensions = 512", "cma"),
        ('use = "auto"', "dimensions = 64, noise = 0.1", "cma"),
        ('use = "auto"', "dimensions = 129, noise = 0.1", "gradient"),
        ('use = "auto"', "dimensions = 513", "gradient"),
        ('use = "auto", momentum = 0.5', VALLEY, "gradient"),
        ("", VALLEY, "gradient"),
    ],
)
def test_what_auto_chooses(strategy, objective, chosen):
    genesis = started(strategy, objective).search.genesis
    assert genesis.contents.strategy["use"] == chosen
    assert bool(genesis.contents.description.geometry) == (chosen == "cma")


@pytest.mark.parametrize(
    ("table", "cause"),
    [({"population": 7}, "should be even"), ({"noise": "walsh"}, "go with strategy.dimensions")],
)
def test_settings_that_do_not_suit(table, cause):
    with pytest.raises(UserError, match=cause):
        strategies.read({"use": "cma"} | table).resolved(started(CMA).problem.description)


@pytest.mark.parametrize("number", range(40))
def test_an_easy_problem_is_solved_by_minimize_and_by_a_run_file(number):
    assert easy.by_minimize(number)[0]
    assert easy.by_run_file(number)[0]


@pytest.mark.parametrize("strategy", ["cma", "gradient", "vote"])
def test_probes_that_are_too_long_shrink(strategy):
    result = minimize(lambda x: (x[0] - 0.03) ** 2, [0.5], bounds=(0, 1), strategy=strategy, sigma=0.2)
    assert result.x == pytest.approx([0.03], abs=1e-4)


def test_a_search_that_rests_beside_a_better_point_is_no_success():
    result = minimize(bowl, [1, 1], strategy="gradient", learning_rate=1e-17, sigma=1e-17, adapt=False)
    assert (result.success, result.status) == (False, 4)


@pytest.mark.parametrize("strategy", ["auto", "gradient", "subspace", "vote", "snake"])
@pytest.mark.parametrize("maxfev", [9, 40, 700])
def test_the_result_is_the_best_point_evaluated_and_can_be_rebuilt(strategy, maxfev, tmp_path):
    losses = []
    result = minimize(
        lambda x: losses.append(scipy.optimize.rosen(x)) or losses[-1],
        np.zeros(4),
        strategy=strategy,
        maxfev=maxfev,
    )
    assert result.fun == min(losses) == scipy.optimize.rosen(result.x)
    result.save(tmp_path / "m.seeds")
    assert load(tmp_path / "m.seeds", x0=np.zeros(4)).tobytes() == result.x.tobytes()
    assert SeedsFile.read(tmp_path / "m.seeds").to_bytes() == (tmp_path / "m.seeds").read_bytes()


@pytest.mark.parametrize("duplicate", [copy.deepcopy, copy.copy, lambda it: pickle.loads(pickle.dumps(it))])
@pytest.mark.parametrize("strategy", ["auto", "vote"])
@pytest.mark.parametrize("rounds", [0, 2, 3, 5])
def test_a_copy_of_an_optimizer_goes_on_as_it_does(duplicate, strategy, rounds):
    def run(optimizer, count):
        for _ in range(count):
            optimizer.tell([bowl(x) for x in optimizer.ask()])
        return optimizer

    first = run(Optimizer(np.zeros(5), strategy=strategy), rounds)
    asked, second = first.ask(), duplicate(first)
    second.tell([bowl(x) for x in asked])
    assert (run(first, 7).x == run(second, 6).x).all()


def test_tensors_are_starts_and_losses_and_a_result_is_a_mapping():
    torch = pytest.importorskip("torch")
    weight = torch.ones(1, requires_grad=True)
    result = minimize(
        lambda x: (weight * (torch.from_numpy(x) - 3) ** 2).sum(), torch.zeros(3, requires_grad=True)
    )
    assert result.x.dtype == np.float32 and dict(result)["x"] == pytest.approx([3] * 3, abs=1e-3)
    assert (result.get("nothing"), "fun" in result, "_point" in result) == (None, True, False)
    optimizer = Optimizer(torch.zeros(2, dtype=torch.bfloat16))
    while not optimizer.nit:
        optimizer.tell([weight.sum() * bowl(x) for x in optimizer.ask()])
    assert optimizer.fun == 18


@pytest.mark.parametrize("strategy", [CMA, SAMPLING, f"{CMA}, dimensions = 4"])
def test_a_swarm_with_a_lab_and_liars_makes_the_chain_of_one_process(strategy):
    text = run_text(60, strategy, VALLEY)
    lab = Group(name="relay", relay=True), Group(name="member", nodes=2, behind="relay")
    result = play(text, Scenario((*lab, Group(slowdown=9), Group(name="liar", nodes=1, liar="huge"))))
    assert (result["head"], result["digest"]) == alone(text)
    assert by_name(result)["relay-1"]["evaluations"] > 0


def test_a_false_claim_to_the_best_point_is_undone():
    run = started(SAMPLING).run(Stop(generations=40))
    before, round = run.parameters.current(), run.search.ask()
    answers = run.answers(round)
    max(answers[round.parents :], key=lambda answer: answer[0])[:] = -1e9
    run.commit(run.search.tell(answers))
    loss = run.problem.objective.loss
    assert loss(run.parameters.current(), 0) > loss(before, 0)
    run.commit(run.find())
    assert loss(run.parameters.current(), 0) <= loss(before, 0)


@pytest.mark.slow
def test_real_nodes_run_it_and_it_can_be_exported_verified_and_forked(shell):
    shell.write("run.toml", text := run_text(60, 'use = "auto"', VALLEY))
    server = shell.serve("--wait-for", 1)
    node = shell.join(shell.invites(server)[0], "node")
    head, digest = alone(text)
    assert head in server.succeed() and digest in node.succeed()
    assert digest in shell.run("verify", "node")
    shell.run("export", "run", "-o", "m.seeds")
    assert SeedsFile.read(shell.folder / "m.seeds").digest == digest
    shell.write("more.toml", run_text(60, 'use = "auto", population = 20', VALLEY))
    shell.run("fork", "run", "--at", 50, "--dir", "fork", "--run", "more.toml")
    assert "reached 60 generations" in shell.run(
        "serve", "more.toml", "--dir", "fork", "--listen", shell.address, "--no-page"
    )
