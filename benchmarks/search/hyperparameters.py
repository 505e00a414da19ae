"""The best error of scikit-learn models after 150 evaluations, beside Optuna's TPE.

Both have their default settings and one worker. Every evaluation counts, even one of a point that was seen before.

Extra: rivals
"""

import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from itertools import product
from statistics import median
from typing import Any

import numpy as np
import optuna
from sklearn import config_context, datasets
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import SGDClassifier
from sklearn.svm import SVC, SVR

from benchmarks.shared import options
from benchmarks.shared.problems.ranged import Ranged
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile


def logarithmic(low: float, high: float) -> dict[str, Any]:
    return {"min": low, "max": high, "log": True}


def whole(low: int, high: int) -> dict[str, Any]:
    return {"min": low, "max": high, "integer": True}


# Each task's model, its data set, and its parameters as a run file gives them.
TASKS: dict[str, tuple[Callable[..., Any], str, dict[str, Any]]] = {
    "svc": (
        lambda **values: SVC(max_iter=2000, **values),
        "digits",
        {
            "kernel": {"choices": ["sigmoid", "linear", "poly", "rbf"]},
            "degree": whole(1, 5),
            "C": logarithmic(1e-4, 1e4),
            "gamma": logarithmic(1e-7, 10),
        },
    ),
    "ridge": (
        KernelRidge,
        "diabetes",
        {
            "kernel": {"choices": ["linear", "polynomial", "laplacian", "rbf"]},
            "degree": whole(1, 5),
            "alpha": logarithmic(1e-6, 1e3),
            "gamma": logarithmic(1e-5, 10),
        },
    ),
    "boosting": (
        lambda **values: GradientBoostingRegressor(n_estimators=10, random_state=0, **values),
        "diabetes",
        {
            "max_features": {"choices": [1, "sqrt", 1.0]},
            "max_depth": whole(1, 8),
            "learning_rate": logarithmic(1e-3, 1),
            "min_weight_fraction_leaf": logarithmic(1e-3, 0.5),
        },
    ),
    "svr": (
        lambda **values: SVR(max_iter=2000, **values),
        "friedman",
        {
            "kernel": {"choices": ["linear", "sigmoid", "rbf", "poly"]},
            "degree": whole(1, 5),
            "C": logarithmic(1e-3, 1e3),
            "gamma": logarithmic(1e-5, 10),
            "epsilon": logarithmic(1e-3, 1),
        },
    ),
    # The search's rules were chosen without this one.
    "sgd": (
        lambda **values: SGDClassifier(learning_rate="constant", tol=None, random_state=0, **values),
        "cancer",
        {
            "loss": {"choices": ["perceptron", "squared_hinge", "hinge", "log_loss", "modified_huber"]},
            "penalty": {"choices": ["l1", "l2", "elasticnet"]},
            "max_iter": whole(1, 30),
            "alpha": logarithmic(1e-7, 10),
            "eta0": logarithmic(1e-6, 10),
        },
    ),
}
FOLDS = 3


@cache
def examples(name: str) -> tuple[np.ndarray, np.ndarray]:
    """A data set, small enough to be quick. Inputs and real targets are scaled."""
    if name == "digits":
        x, y = datasets.load_digits(return_X_y=True)
        return x[::5] / 16, y[::5]
    if name == "friedman":
        x, y = datasets.make_friedman1(240, 6, noise=1.0, random_state=0)
    else:
        x, y = (datasets.load_diabetes if name == "diabetes" else datasets.load_breast_cancer)(
            return_X_y=True
        )
    return (x - x.mean(axis=0)) / x.std(axis=0), y if name == "cancer" else (y - y.mean()) / y.std()


def error(task: str, values: dict[str, Any]) -> float:
    """The cross-validated share of wrong classes, or mean squared error. It is infinite if the model fails."""
    model, data, _ = TASKS[task]
    x, y = examples(data)
    folds, predicted = np.arange(len(y)) % FOLDS, np.zeros_like(y)
    with warnings.catch_warnings(action="ignore"), config_context(skip_parameter_validation=True):
        try:
            for fold in range(FOLDS):
                fitted = model(**values).fit(x[folds != fold], y[folds != fold])
                predicted[folds == fold] = fitted.predict(x[folds == fold])
        except ValueError:
            return np.inf
    return float(np.mean(predicted != y if y.dtype.kind == "i" else (predicted - y) ** 2))


class Tuning(Ranged):
    """A task as an objective."""

    def __init__(self, task: str) -> None:
        super().__init__(TASKS[task][2])
        self._task = task

    def loss(self, params: np.ndarray, sample: int) -> float:
        self.losses_seen.append(error(self._task, self.ranges.values(params)))
        return self.losses_seen[-1]


def by_seedswarm(task: str, seed: int, evaluations: int) -> float:
    run = InProcessRun.of(
        RunFile.parse(f"seed = {seed}\nobjective = {{ use = '{__file__}:Tuning', task = '{task}' }}")
    )
    losses: list[float] = run.problem.objective.losses_seen
    while len(losses) < evaluations and not run.search.convergence.reason:
        run.commit(run.find())
    return min(losses[:evaluations])


def by_tpe(task: str, seed: int, evaluations: int) -> float:
    def suggested(trial: Any, name: str, span: dict[str, Any]) -> Any:
        if "choices" in span:
            # By their places in the list, since Optuna would take 1 and 1.0 for the same choice.
            return span["choices"][trial.suggest_categorical(name, range(len(span["choices"])))]
        suggest = trial.suggest_int if span.get("integer") else trial.suggest_float
        return suggest(name, span["min"], span["max"], log=span.get("log", False))

    def loss(trial: Any) -> float:
        return error(task, {name: suggested(trial, name, span) for name, span in TASKS[task][2].items()})

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(loss, n_trials=evaluations)
    return float(study.best_value)


def main(task: tuple[str, ...], first: int, seeds: int, evaluations: int) -> None:
    with ProcessPoolExecutor() as pool:
        for name, tune in product(task, (by_seedswarm, by_tpe)):
            best = list(pool.map(partial(tune, name, evaluations=evaluations), range(first, first + seeds)))
            figures = f"median {median(best):.5f}, from {min(best):.5f} to {max(best):.5f}"
            print(f"{name} {tune.__name__}: {figures}", flush=True)


PARTS = [main]
OPTIONS = [
    options.choices("--task", TASKS),
    options.count("--first", 0, "The first seed. The search's rules were chosen on those from 100.", least=0),
    options.count("--seeds", 10, "Runs for each figure."),
    options.count("--evaluations", 150, "Of each run."),
]
