import pickle
import subprocess
import sys
import threading
import time
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
import scipy.optimize

import seedswarm
from seedswarm import Optimizer, UserError, load, minimize, normal
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.stopping import Stop
from seedswarm.storage.seeds_file import SeedsFile
from support import blocks

SEARCHES = ["cma", "gradient", "vote", "subspace", "snake"]
OPTIMUM = np.array([1.0, -2.0, 0.5])
X0 = np.zeros(3)


def sphere(x):
    return np.sum((x - OPTIMUM) ** 2, axis=-1)


def slope(x):
    return 2 * (x - OPTIMUM)


def noisy_sphere(x, sample):
    return sphere(x + 0.1 * normal(sample, 3))


class Watched:
    def __init__(self, function=sphere):
        self.function, self.seen = function, []

    def __call__(self, x):
        self.seen.append(x)
        return self.function(x)


def test_importing_the_package_loads_nothing_heavy():
    program = (
        "import sys, seedswarm; seedswarm.UserError; assert not {'numpy', 'pydantic'} & set(sys.modules)"
    )
    program += "; seedswarm.minimize; assert 'scipy.optimize' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_public_names():
    assert all(hasattr(seedswarm, name) and name in dir(seedswarm) for name in seedswarm.__all__)
    assert seedswarm.__version__ == version("seedswarm")
    assert not hasattr(seedswarm, "maximize")


def test_the_examples_of_the_manual(tmp_path, monkeypatch):
    examples = blocks("docs/reference/python.md", "python")
    assert len(examples) == 5
    monkeypatch.chdir(tmp_path)
    exec("\n".join(examples), {})


@pytest.mark.parametrize(("gain", "distance"), [(1, 1), (1e6, 1), (1e-6, 1), (1, 1000)])
def test_defaults_solve_a_sphere_in_any_units(gain, distance):
    optimum, history = distance * normal(0, 100, 1), []

    def losses(rows):
        return gain * np.sum((rows - optimum) ** 2, axis=-1)

    def note(intermediate_result):
        history.append((intermediate_result.nfev, intermediate_result.fun))

    result = minimize(losses, np.zeros(100), vectorized=True, callback=note)
    assert result.success
    assert min(loss for spent, loss in history if spent <= 30_000) < 1e-8 * losses(np.zeros(100))


def test_defaults_solve_rosenbrock():
    result = minimize(lambda rows: scipy.optimize.rosen(rows.T), np.zeros(10), vectorized=True, target=1e-3)
    assert result.success and result.fun <= 1e-3 and result.nfev <= 100_000


@pytest.mark.parametrize("distance", [1e-7, 1e12])
def test_a_first_step_of_the_wrong_size_is_not_taken_for_convergence(distance):
    result = minimize(lambda rows: sphere(rows / distance), X0, vectorized=True)
    np.testing.assert_allclose(result.x / distance, OPTIMUM, atol=1e-5)


@pytest.mark.parametrize("strategy", SEARCHES)
def test_every_strategy_converges_and_saves(strategy, tmp_path):
    result = minimize(sphere, X0, strategy=strategy, vectorized=True)
    assert (result.success, result.status) == (True, 0)
    assert result.fun == sphere(result.x) == result["fun"] < 1e-8
    pickle.loads(pickle.dumps(result)).save(tmp_path / "model.seeds")
    assert load(tmp_path / "model.seeds", x0=X0).tobytes() == result.x.tobytes()


@pytest.mark.parametrize("strategy", SEARCHES)
@pytest.mark.parametrize("maxfev", [1, 2, 19, 258, 1e3])
def test_maxfev_is_never_exceeded(strategy, maxfev):
    watched = Watched(lambda x: sphere(x) + 9 * np.sin(50 * x).sum() * (strategy == "cma"))
    result = minimize(watched, X0, strategy=strategy, maxfev=maxfev)
    assert maxfev - 300 < result.nfev == len(watched.seen) <= maxfev
    assert (result.success, result.status, result.fun) == (False, 1, watched.function(result.x))


@pytest.mark.parametrize("maxiter", [0, 1, np.int64(7)])
def test_maxiter(maxiter):
    result = minimize(sphere, X0, strategy="gradient", maxiter=maxiter)
    assert (result.nit, result.status) == (maxiter, 2)
    assert (result.fun < sphere(X0)) == (maxiter > 0)


def test_a_looser_tolerance_stops_sooner():
    loose, tight = (minimize(sphere, X0, vectorized=True, tol=tol) for tol in (1e-2, 1e-12))
    assert loose.success and tight.success and loose.nfev < tight.nfev


@pytest.mark.parametrize("strategy", ["auto", "gradient"])
def test_a_solved_start_is_a_success_and_a_flat_function_is_none(strategy):
    solved, flat = (
        minimize(sphere, OPTIMUM, strategy=strategy),
        minimize(lambda x: 1.0, X0, strategy=strategy),
    )
    assert solved.success and (solved.x == OPTIMUM).all()
    assert (flat.success, flat.status) == (False, 4) and (flat.x == X0).all()
    assert flat.message.startswith("the loss never changes: it is 1 ")


def test_the_function_may_keep_or_modify_its_array():
    def spoil(x):
        loss = sphere(x)
        x[:] = np.nan
        return loss

    start, kept, copied = X0.copy(), Watched(), []
    plain = minimize(lambda x: copied.append(x.copy()) or kept(x), start, maxiter=5)
    assert np.array_equal(kept.seen, copied)
    for vectorized in (False, True):
        assert (minimize(spoil, start, maxiter=5, vectorized=vectorized).x == plain.x).all()
    assert (start == X0).all()


def test_starts_of_other_types():
    assert minimize(sphere, X0.astype(np.float32), maxiter=2).x.dtype == np.float32
    assert minimize(lambda x: (x - 3) ** 2, 0).x == pytest.approx([3])


def test_seeds_choose_the_path():
    first, again, other = (
        minimize(sphere, X0, maxiter=5, noise="walsh", seed=seed).x for seed in (1, np.int64(1), 2)
    )
    assert (first == again).all() and (first != other).any()


@pytest.mark.parametrize(
    "bounds", [[(None, 0.5), (-1, None), (2, 2)], scipy.optimize.Bounds([-np.inf, -1, 2], [0.5, np.inf, 2])]
)
def test_scipy_passes_args_bounds_and_options(bounds, capsys):
    watched = Watched()
    result = scipy.optimize.minimize(
        lambda x, gain: gain * watched(x),
        X0,
        args=(2,),
        method=minimize,
        bounds=bounds,
        tol=1e-6,
        options={"maxiter": 2000, "population": 8, "disp": True},
    )
    assert result.success and result.x.tolist() == [0.5, -1, 2] and result.fun == 7
    assert (np.array(watched.seen) == np.clip(watched.seen, [-np.inf, -1, 2], [0.5, np.inf, 2])).all()
    assert result.message in capsys.readouterr().out


def test_scipy_can_hop_with_it():
    keys = {"method": minimize, "options": {"target": 1e-2}}
    assert scipy.optimize.basinhopping(sphere, X0, niter=1, minimizer_kwargs=keys).fun <= 1e-2


def test_a_scale_serves_physical_units(tmp_path):
    units = np.array([1e-9, 1, 1e9])
    result = minimize(lambda rows: sphere(rows / units), X0, scale=units, vectorized=True)
    np.testing.assert_allclose(result.x, OPTIMUM * units, rtol=1e-5)
    result.save(tmp_path / "m.seeds")
    assert (load(tmp_path / "m.seeds", x0=X0, scale=units) == result.x).all()
    with pytest.raises(UserError, match="bounds or scale"):
        load(tmp_path / "m.seeds", x0=X0)


@pytest.mark.parametrize(
    "through", [minimize, lambda *a, **k: scipy.optimize.minimize(*a, method=minimize, **k)]
)
@pytest.mark.parametrize(("fun", "jac"), [(sphere, slope), (lambda x: (sphere(x), slope(x)), True)])
def test_a_gradient_replaces_the_probes(through, fun, jac):
    result = through(fun, X0, jac=jac)
    assert result.fun < 1e-10 and result.njev > result.nit / 2 and result.nfev < minimize(sphere, X0).nfev


def test_callbacks_of_both_styles():
    points = []
    result = scipy.optimize.minimize(
        sphere, X0, method=minimize, callback=points.append, options={"maxiter": 4}
    )
    assert len(points) == 4 and sphere(points[0]) > sphere(points[-1]) >= result.fun

    def stop(intermediate_result):
        if intermediate_result.fun < 1:
            raise StopIteration

    result = scipy.optimize.minimize(sphere, X0, method=minimize, callback=stop)
    assert (result.success, result.status) == (False, 99) and result.fun == sphere(result.x) < 1


def test_a_noisy_function_gets_samples_and_the_latest_point(tmp_path):
    result = minimize(noisy_sphere, X0, noisy=True, maxiter=200)
    result.save(tmp_path / "m.seeds")
    assert sphere(result.x) < 0.05
    assert SeedsFile.read(tmp_path / "m.seeds").generation == 200


def test_an_exception_reaches_the_caller():
    def fail(x):
        raise KeyError("mine")

    with pytest.raises(KeyError, match="mine") as caught:
        minimize(fail, X0)
    assert caught.value.__context__ is None and caught.traceback[-1].name == "fail"


def test_failed_probes():
    fenced = minimize(lambda x: np.nan if x[0] > 1.01 else sphere(x), X0, target=1e-6)
    assert fenced.success
    watched = Watched(lambda x: sphere(x) if len(watched.seen) < 12 else np.nan)
    tired = minimize(watched, X0)
    assert tired.status == 3 and tired.fun == sphere(tired.x) < sphere(X0)
    with pytest.raises(UserError, match=r"every evaluation failed.*nan"):
        minimize(lambda x: np.nan, X0)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"fun": 3}, "fun must be a function"),
        ({"fun": lambda x: None}, "one real number, but returned None"),
        ({"fun": lambda x: x}, "one real number, but returned array"),
        ({"fun": lambda x: 1j}, "one real number"),
        ({"fun": lambda x: x.sum(axis=0), "vectorized": True}, "fun must return"),
        ({"jac": lambda x: 1}, "jac must return 3 real numbers"),
        ({"jac": True}, "the loss and the gradient"),
        ({"x0": []}, "starting vector"),
        ({"x0": np.zeros((2, 3))}, "one row"),
        ({"x0": [1, [2]]}, "must hold numbers"),
        ({"x0": [0, np.nan, 0]}, "parameter 1 starts as NaN"),
        ({"bounds": (0, 1, 2)}, r"a \(low, high\) pair"),
        ({"bounds": [(0, 1), (2, 1), (0, 1)]}, r"bounds\[1\]"),
        ({"bounds": [("a", 1)]}, "must hold numbers"),
        ({"scale": [1, 0, 1]}, "parameter 1 needs a scale"),
        ({"scale": [1, 1]}, "3 parameters"),
        ({"constraints": {"type": "eq"}}, "no constraints"),
        ({"strategy": "anneal"}, "not a strategy"),
        ({"populaton": 8}, "populaton is not a known key"),
        ({"maxfev": 0}, "maxfev"),
        ({"maxiter": np.nan}, "maxiter"),
        ({"tol": -1}, "tol"),
        ({"seed": -1}, "seed"),
    ],
)
def test_bad_arguments_get_one_line(keys, cause):
    with pytest.raises(UserError, match=cause) as caught:
        minimize(**{"fun": sphere, "x0": X0} | keys)
    assert "\n" not in str(caught.value)


@pytest.mark.parametrize("strategy", SEARCHES)
def test_ask_and_tell_makes_the_model_of_minimize(strategy, tmp_path):
    keys = {"strategy": strategy, "noisy": True, "bounds": [(-1, 1)], "population": 8}
    optimizer = Optimizer(X0, **keys)
    while optimizer.nit < 6:
        assert (optimizer.ask() == optimizer.ask()).all()
        optimizer.tell(list(map(noisy_sphere, optimizer.ask(), optimizer.samples)))
    optimizer.save(tmp_path / "told.seeds")
    minimize(noisy_sphere, X0, maxiter=6, **keys).save(tmp_path / "run.seeds")
    assert (tmp_path / "told.seeds").read_bytes() == (tmp_path / "run.seeds").read_bytes()
    assert (load(tmp_path / "told.seeds", x0=X0, bounds=[(-1, 1)]) == optimizer.x).all()


def test_the_optimizer_survives_misuse():
    optimizer = Optimizer(X0, strategy="gradient")
    with pytest.raises(UserError, match="call ask"):
        optimizer.tell([1])
    candidates = optimizer.ask()
    with pytest.raises(UserError, match=f"needs {len(candidates)} losses"):
        optimizer.tell([1])
    with pytest.raises(UserError, match="every evaluation failed"):
        while True:
            optimizer.tell(np.full(len(optimizer.ask()), np.nan))
    optimizer.tell(sphere(optimizer.ask()))
    assert (optimizer.nit, optimizer.fun) == (1, sphere(X0))


OWN_OBJECTIVE = """
from pathlib import Path
import numpy as np

Path(__file__).with_name("ran").touch()

class Fit:
    local = ("data",)

    def __init__(self, data):
        self.values = np.loadtxt(data)

    def initial(self, seed):
        return self.values / 2

    def loss(self, params, sample):
        return np.sum((params - self.values) ** 2)
"""


def trained(folder, objective):
    solo = InProcessRun.of(RunFile.parse(f"[objective]\n{objective}", folder)).run(Stop(generations=3))
    steps = [record.step for record in solo.records]
    SeedsFile.of_steps(solo.search.genesis, steps, solo.search.head).save(folder / "m.seeds")
    return solo.parameters.current()


def test_load_builds_a_built_in_objective(tmp_path):
    expected = trained(tmp_path, 'use = "sphere"\ndimensions = 4')
    assert (load(str(tmp_path / "m.seeds")) == expected).all()


def test_a_file_never_chooses_code_or_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    Path("fit.py").write_text(OWN_OBJECTIVE)
    Path("values.txt").write_text("2 4")
    expected = trained(tmp_path, 'use = "fit.py:Fit"\ndata = "values.txt"')
    Path("ran").unlink()
    with pytest.raises(UserError, match=r"objective='fit\.py:Fit'"):
        load("m.seeds")
    with pytest.raises(UserError, match=r"local=\{'data': PATH\}"):
        load("m.seeds", objective="fit.py:Fit")
    assert (load("m.seeds", x0=[1, 2]) == expected).all()
    assert not Path("ran").exists()
    assert (load("m.seeds", objective="fit.py:Fit", local={"data": Path("values.txt")}) == expected).all()
    Path("values.txt").write_text("2 5")
    with pytest.raises(UserError, match="content of `data`"):
        load("m.seeds", objective="fit.py:Fit", local={"data": "values.txt"})


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "give the same x0"),
        ({"x0": X0 + 1}, "starting vector"),
        ({"x0": X0[:2]}, "2 float64 here, 3 float64"),
        ({"scale": 2}, "go with x0"),
        ({"x0": X0, "objective": "a.py:B"}, "either x0"),
    ],
)
def test_load_refuses_another_start(keys, cause, tmp_path):
    minimize(sphere, X0, maxiter=2).save(tmp_path / "m.seeds")
    with pytest.raises(UserError, match=cause):
        load(tmp_path / "m.seeds", **keys)


@pytest.mark.parametrize("arguments", [(-1, 3), (1 << 64, 3), (0.5, 3), (0, -1), (0, 3, 1 << 32)])
def test_normal_refuses_what_it_cannot_repeat(arguments):
    with pytest.raises(UserError, match="whole number"):
        normal(*arguments)


@pytest.mark.parametrize("noise", ["coordinate", "walsh"])
@pytest.mark.parametrize("vectorized", [False, True])
def test_workers_call_from_several_threads_and_change_nothing(vectorized, noise):
    threads, kept = set(), []

    def distance(x):
        threads.add(threading.get_ident())
        time.sleep(1e-4)
        kept.append((x, x.copy()))
        return np.sum((x - 3) ** 2, axis=-1)

    one, three = (
        seedswarm.minimize(distance, np.zeros(50), maxiter=20, vectorized=vectorized, workers=n, noise=noise)
        for n in (1, 3)
    )
    assert (one.x.tobytes(), one.nfev) == (three.x.tobytes(), three.nfev)
    assert len(threads) > 1
    assert all(np.array_equal(x, copy) for x, copy in kept)


def test_an_exception_in_any_worker_reaches_the_caller():
    def fails_elsewhere(x):
        time.sleep(1e-3)
        return 1 / (threading.current_thread() is threading.main_thread())

    with pytest.raises(ZeroDivisionError):
        seedswarm.minimize(fails_elsewhere, np.zeros(5), workers=2, maxiter=100)
