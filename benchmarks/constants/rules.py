"""What each tuned rule is worth: it is switched off, and short benchmarks are played with and without it.

NAMES are those of rules, constants, modules or packages. Without any, it tries all.

Both sides play the same cases. The ± is the standard error of their differences, and so the figure's luck. A rule that
makes no figure worse, with more --effort too, and that no test needs, should be deleted.

Extra: rivals
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from math import inf
from typing import NamedTuple
from unittest import mock

import click
import numpy as np

from benchmarks.constants.cases import Figures, fits, searches, trust

# A change of so many standard errors is not luck.
CLEAR = 2.5
CMA, SCHEDULING = "seedswarm.search.strategies.cma.", "seedswarm_coordinator.scheduling."
TRUST = "seedswarm_coordinator.trust."
FIT = CMA + "gauss_newton."
BENCHMARKS = searches.BENCHMARKS | fits.BENCHMARKS | trust.BENCHMARKS


class Rule(NamedTuple):
    module: str
    benchmarks: list[str]
    off: dict[str, object]
    """The values of its constants that switch it off."""

    @property
    def name(self) -> str:
        return f"{self.module.rpartition('.')[2]}.{next(iter(self.off))}"

    def is_named(self, word: str) -> bool:
        return word in (self.name, *self.off, *self.module.split("."))


def rule(module: str, benchmarks: str, **off: object) -> Rule:
    return Rule(module, benchmarks.split(), off)


RULES = [
    rule(CMA + "quasi_newton_descent", "exact-1 exact-32 bbob-8 bbob", FIRST_STEP=1.0),
    rule(CMA + "quasi_newton_descent", "valley-1 valley-32", FIRST_INVERSE=1.0),
    rule(CMA + "quasi_newton_descent", "exact-1 exact-32 bbob-8", GROWTH=1e9),
    rule(CMA + "quasi_newton_descent", "exact-4 exact-32 bbob-24", SHRINK=1.0),
    rule(CMA + "quasi_newton_descent", "round-start decimals-32", MOST_FAILURES=inf),
    rule(CMA + "quasi_newton_descent", "round-start ending", MOST_STALLS=1),
    rule(CMA + "quasi_newton_descent", "digits-end", NOISE_SHARE=0.0),
    rule(CMA + "quasi_newton_descent", "round-start digits-end", NEAR_NOISE=0),
    rule(CMA + "quasi_newton_descent", "digits-1 decimals-1 digits-32", FALL=inf),
    rule(CMA + "descent", "ending rugged", BASE_STEPS=inf),
    rule(CMA + "descent", "bbob-512 rastrigin rugged", HOPELESS=0.0),
    rule(CMA + "descent", "ending bbob", LATEST_STEPS=1),
    rule(CMA + "differences", "digits-1 decimals-1 jitter-1", MARGIN=1.0),
    rule(CMA + "differences", "decimals-1 digits-4", STRETCH=1.0),
    rule(CMA + "differences", "exact-1 digits-1 bbob-8 bbob", EXACT=0.0),
    rule(CMA + "differences", "digits-1 decimals-1 jitter-1 digits-32", FELT=1.0),
    rule(CMA + "differences", "noisy decimals-1", USUAL_CURVATURE=1.0),
    rule(CMA + "differences", "digits-4", FLAT_NOISE=0.0),
    rule(CMA + "differences", "round-start", TOO_SHORT=inf),
    rule(CMA + "differences", "float32", OUTDATED=inf),
    rule(CMA + "differences", "failing", RETREAT=1.0),
    rule(CMA + "line_search", "exact-1 bbob-8", ROUNDS=1),
    rule(CMA + "line_search", "exact-1 exact-4", WORTH_A_POINT=0.0),
    rule(CMA + "minima", "easy", SAME_LOSS=0.0),
    rule(CMA + "minima", "at-zero", SAME_PLACE=0.0),
    rule(CMA + "minima", "ending", MOST_DOUBT=0),
    rule(CMA + "portfolio", "digits-end", MOST_POLLS=1),
    rule(CMA + "portfolio", "jitter-1 noisy", SLIGHT_NOISE=0.0),
    rule(CMA + "quasi_newton", "exact-200 bbob-200", LEAST_CURVATURE=0.0),
    rule(CMA + "restarts", "ending easy bbob", NARROW_RUN=0.0),
    rule(CMA + "restarts", "jitter-end", PROBES_A_SPREAD=1e100),
    rule(CMA + "sampling", "easy", WIDEN=1.0),
    rule(CMA + "sampling", "easy", NARROW=1.0),
    rule(CMA + "sampling", "bbob-512", HASTE=0.0),
    rule(CMA + "sampling", "noisy", NOISY_GROWTH=1.0),
    rule(CMA + "sampling", "at-zero", POSITION_SHARE=0.0),
    rule(CMA + "sampling", "at-zero", SMALLEST_SIZE=0.0),
    rule(CMA + "sampling", "digits-end", NEAR_PLACE=0.0),
    rule(CMA + "sampling", "ending noisy bbob", PATIENCE=0),
    rule(CMA + "sampling", "far-rastrigin easy", HOPELESS=0.0),
    rule(CMA + "scanning", "rastrigin", SHORTEST=0.7),
    rule(CMA + "search", "noisy", CHECK_GENERATIONS=10**9),
    rule(CMA + "search", "noisy", NOISY_GENERATIONS=1),
    rule(CMA + "search", "averaged", AVERAGING_GENERATIONS=()),
    rule(CMA + "sharing", "rastrigin bbob-64", NEWS=0.0),
    rule(CMA + "sharing", "far-rastrigin rugged", MEMORY=inf),
    rule(CMA + "sharing", "far-rastrigin rugged", COMPETITIVE=inf),
    rule(CMA + "sharing", "bbob-24 exact-32", SHARED_GRADIENTS=0.0),
    rule(CMA + "sharing", "easy ending bbob", OPENING_DESCENTS=0),
    rule(CMA + "sharing", "exact-32 bbob-64", LEADERS_SHARE=0.0),
    rule(CMA + "sharing", "exact-200 bbob-200", HESSIAN_SHARE=0.0),
    rule(CMA + "sharing", "bbob-512", OTHERS_TRIALS=8),
    rule(CMA + "stepping", "exact-32", TRIALS=(1.0,)),
    rule(CMA + "stepping", "valley-6 valley-16", SURE_STEPS=inf),
    rule(CMA + "stepping", "exact-32 bbob-200", FEWEST_TRIALS=1),
    rule(CMA + "stepping", "exact-200 bbob-200", SIDE_SHARE=0.01),
    rule(FIT + "correction", "more-wild-1 rounded-fit-1", MOST_STRETCH=1.0),
    rule(FIT + "fit", "plain-fit-1", FEWEST_PROJECTIONS=0),
    rule(FIT + "fit", "large-fit", PROJECTIONS_A_COORDINATE=0),
    rule(FIT + "fit", "peaks-end", NOT_WORTH_FINISHING=inf),
    rule(FIT + "model", "more-wild-1 plain-fit-1", CUBIC_DISTANCE=inf),
    rule(FIT + "model", "more-wild-1 plain-fit-1", LEAST_WEIGHT=1.0),
    rule(FIT + "model", "more-wild-1", BEND_DISTANCE=0.0),
    rule(FIT + "model", "more-wild-1 more-wild-64", NEWTON_STEPS=1),
    rule(FIT + "model", "more-wild-1", SHARES=(1.0,)),
    rule(FIT + "progress", "hymod-1 more-wild-1", GOOD=inf),
    rule(FIT + "progress", "more-wild-1 plain-fit-1", POOR=0.0),
    rule(FIT + "progress", "more-wild-1 rounded-fit-1", LEAST_SHRINK=0.0),
    rule(FIT + "progress", "plain-fit-1 peaks-end", PROGRESS=0.0),
    rule(FIT + "progress", "more-wild-1 plain-fit-1", PATIENCE=1),
    rule(FIT + "state", "more-wild-1 plain-fit-1", POINTS_A_COORDINATE=1),
    rule(FIT + "state", "penalty-fit-1 more-wild-1", WILD=1e100),
    rule(FIT + "stepping", "more-wild-1 rounded-fit-1", PROBE_SHARE=1e-4),
    rule(FIT + "stepping", "more-wild-64 rounded-fit-64", TRIAL_PROBE_SHARE=1e-4),
    rule(FIT + "stepping", "rounded-fit-1", WELL_KNOWN=inf),
    rule(FIT + "stepping", "more-wild-64", TRIALS=(1.0,)),
    rule(FIT + "stepping", "more-wild-1", FEWEST_EVALUATIONS=1),
    rule(FIT + "units", "far-fit-1 far-fit-64", STRONG=1e100),
    rule(FIT + "units", "tiny-fit-1 tiny-fit-64", WEAK=0.0),
    rule(FIT + "jacobian", "rounded-fit-end", MOST_GROWTH=1.0),
    rule(FIT + "jacobian", "rounded-fit-end fit-end", BIAS=0.0),
    rule(FIT + "jacobian", "rounded-fit-end", STIRRED=inf),
    rule(FIT + "jacobian", "coarse-fit-end", FAINT=inf),
    rule(FIT + "covariance", "rounded-fit-end fit-end", REAL_PART=0.01),
    rule(CMA + "exploring", "choices-1 choices-32", WIDE_POINTS=0),
    rule(CMA + "exploring", "choices-1", NARROWING_POINTS=20),
    rule(CMA + "exploring", "choices-1 choices-32", COMBINATIONS=1),
    rule(CMA + "exploring", "choices-1", LEADERS=2),
    rule(CMA + "exploring", "choices-32", ROUND_POINTS=1000),
    rule(CMA + "exploring", "choices-1", GENERATION_POINTS=1),
    rule(CMA + "contests", "noisy-choices", MOST_STEPS=2),
    rule(CMA + "contests", "noisy-choices", RANDOM_RIVALS=0),
    rule(CMA + "contests", "noisy-choices", PAIRS=1),
    rule(CMA + "contests", "noisy-choices", SURE=0.0),
    rule(CMA + "contests", "noisy-choices", PAUSE=0),
    rule(SCHEDULING + "absences", "churn flaky", WAITING_SHARE=0.0),
    rule(SCHEDULING + "absences", "long-churn", LONGEST_WAIT_SECONDS=inf),
    rule(SCHEDULING + "allocation", "lab lab-cma rough colluders", DRAWS=1),
    rule(SCHEDULING + "dispatcher", "sped-up", SPARE_ROUNDS=inf, COSTLY_SPARE_ROUNDS=inf),
    rule(SCHEDULING + "dispatcher", "sped-up lab-cma", COSTLY_SPARE_ROUNDS=32),
    rule(SCHEDULING + "exams", "start slow-anchor", MAX_IN_A_ROUND=inf),
    rule(SCHEDULING + "exams", "slow-anchor colluders", BACKGROUND_UNITS=1),
    rule(SCHEDULING + "exams", "colluders", SPOT_SHARE=0.0),
    rule(SCHEDULING + "exams", "colluders-narrow", FEWEST_SPOT_CHECKS=0.0),
    rule(SCHEDULING + "exams", "lab lab-cma strangers", PARENT_ROUNDS=inf),
    rule(SCHEDULING + "online", "rough lab", SLOWEST_AUDITOR=inf),
    rule(SCHEDULING + "population", "auto-dialup", ROUND_TRIPS=0),
    rule(SCHEDULING + "population", "auto-slow", EVALUATIONS_EACH=0),
    rule(SCHEDULING + "population", "lab-even", COSTLY_TURNS=1),
    rule(SCHEDULING + "population", "lab-uneven", UNEVEN_TURNS=0),
    rule(SCHEDULING + "population", "sluggish", SLOWEST=1e9),
    rule(SCHEDULING + "population", "straggler", NEGLIGIBLE=1e-9),
    rule(SCHEDULING + "population", "auto-near", MIN_SECONDS=0.0),
    rule(SCHEDULING + "population", "auto-near auto-slow strangers", USEFUL_SHARE=1.0),
    rule(SCHEDULING + "population", "strangers lab-cma", AUDIT_DEVIATIONS=0.0),
    rule(SCHEDULING + "population", "auto-modem", QUEUEING_SHARE=inf),
    rule(SCHEDULING + "population", "leaving auto-near", GROWTH=1e9),
    rule(SCHEDULING + "population", "leaving", OVERRUN=inf),
    rule(SCHEDULING + "speed", "lab rough", LEARNING=1.0),
    rule(SCHEDULING + "speed", "silent rough churn", MISSES_TO_DOUBT=inf),
    rule(SCHEDULING + "speed", "silent rough churn flaky lab", MOST_LATENESS=0.0),
    rule(SCHEDULING + "speed", "sped-up rough", LATENESS_FADE=1.0),
    rule(SCHEDULING + "timetable", "strangers lab", PATIENCE=1.0),
    rule(SCHEDULING + "timetable", "brisk rough", GRACE_SECONDS=0.0),
    rule(SCHEDULING + "timetable", "vote", RUNOFF_SHARE=0.0),
    rule(SCHEDULING + "timetable", "start slow-anchor lab", EXAMINING_HORIZON=1.0),
    rule(CMA + "quasi_newton_descent", "cma-slightly", SURPRISE=1e300),
    rule(CMA + "quasi_newton_descent", "cma-rare", DOUBTED_FAILURES=inf),
    rule(CMA + "search", "cma-all-float32", REFUTING=1.0),
    rule(TRUST + "agreement", "coarse-vote", NUDGE=1.0),
    rule(TRUST + "agreement", "noise", NOISE_MARGIN=1.0),
    rule(TRUST + "agreement", "noise", FAR_TOLERANCES=1.0),
    rule(TRUST + "agreement", "giants", WILD_TOLERANCES=inf),
    rule(TRUST + "agreement", "noise", FEWEST_REPEATS=1),
    rule(TRUST + "agreement", "glitches", LEAST_CHANCE=1e-9),
    rule(TRUST + "agreement", "noise coarse-vote noisy-sleepers", NOISY_NEAR=0.0, NOISY_FAR=0.0),
    rule(TRUST + "agreement", "sleepers", CLOSE_MATCHES=inf),
    rule(TRUST + "agreement", "noise", REPEAT_GENERATIONS=1),
    rule(TRUST + "agreement", "failures outages", LEAST_FAILURE_CHANCE=1e-9),
    rule(TRUST + "judge", "giants", OUTSIZED=1e300),
    rule(TRUST + "outliers", "cma-once cma-sybils", STANDS_OUT=inf),
    rule(TRUST + "outliers", "cma-whole", BEYOND_LATEST=0.0),
    rule(TRUST + "precision", "cma-some-float32", ERRORS_KEPT=2),
    rule(TRUST + "precision", "cma-all-float32", MARGIN=1.0),
    rule(TRUST + "precision", "cma-all-float32", BLAMELESS=0.0),
    rule(TRUST + "reputation", "settled-rare", MAX_STRIKES=0),
    rule(TRUST + "reputation", "long-glitches", FORGIVEN_PER_CONFIRMATION=0.0),
    rule(TRUST + "reputation", "lab", SECONDS_A_CONFIRMATION=inf),
    rule(TRUST + "reputation", "settled", CLEAR=inf),
    rule(TRUST + "reputation", "noise coarse-vote", SUSPECT=1e-9),
    rule(TRUST + "reputation", "broken", LONGEST_REST_GENERATIONS=1),
    rule(TRUST + "reputation", "sybils", ALARM_PROBATION=0),
    rule(TRUST + "reputation", "sybils", ALARMING_SHARE=inf),
    rule(TRUST + "tally", "giants juries", DECISIVE_QUORUM=2),
    rule(TRUST + "tally", "giants", LARGEST_QUORUM=3),
    rule(TRUST + "tally", "juries", CLEAR_LEAD=1),
]


@contextmanager
def switched_off(*rules: Rule) -> Iterator[None]:
    """Patch the constants where they are defined, and in each module that has imported them by name."""
    with ExitStack() as stack:
        for each in rules:
            home = importlib.import_module(each.module)
            modules = [module for name, module in sys.modules.items() if name.startswith("seedswarm")]
            for name, value in each.off.items():
                usual = getattr(home, name)
                for module in [module for module in modules if vars(module).get(name) is usual]:
                    stack.enter_context(mock.patch.object(module, name, value))
        yield


@cache
def usual_figures(benchmark: str, case: int) -> Figures:
    return BENCHMARKS[benchmark].figures(case)


def comparison(figure: str, usual: list[float], patched: list[float]) -> str:
    """Shares are compared by their means, and costs by their geometric means."""
    is_share = figure.endswith("%")
    table = np.array([usual, patched], float) if is_share else np.log([usual, patched])
    changes, means = table[1] - table[0], table.mean(axis=1)
    change, luck = changes.mean(), changes.std(ddof=1) / len(changes) ** 0.5
    if not changes.any():
        verdict = "the same in every case"
    elif abs(change) < CLEAR * luck:
        verdict = "within luck"
    else:
        verdict = "WORSE" if change > 0 else "BETTER"
    if is_share:
        return f"{means[0]:8.1f} → {means[1]:<8.1f}{change:+6.1f} ± {luck:.1f} points, {verdict}"
    return (
        f"{np.exp(means[0]):8.4g} → {np.exp(means[1]):<8.4g}{np.expm1(change):+6.1%} ± {luck:.1%}, {verdict}"
    )


def report(rules: list[Rule], benchmark: str, effort: float) -> Iterator[str]:
    cases = range(max(2, round(effort * BENCHMARKS[benchmark].cases)))
    usual = [usual_figures(benchmark, case) for case in cases]
    with switched_off(*rules):
        patched = [BENCHMARKS[benchmark].figures(case) for case in cases]
    for figure in usual[0]:
        columns = ([each[figure] for each in side] for side in (usual, patched))
        yield f"  {f'{benchmark}, {figure}':34}{comparison(figure, *columns)}"


def main(names: tuple[str, ...], effort: float, on: tuple[str, ...], together: bool) -> None:
    if unknown := [name for name in names if not any(each.is_named(name) for each in RULES)]:
        raise click.UsageError(f"no rule is named {unknown[0]}")
    rules = [each for each in RULES if not names or any(map(each.is_named, names))]
    for group in [rules] if together else [[each] for each in rules]:
        print("without", ", ".join(each.name for each in group), flush=True)
        for benchmark in on or dict.fromkeys(name for each in group for name in each.benchmarks):
            print(*report(group, benchmark, effort), sep="\n", flush=True)


PARTS = [main]
OPTIONS = [
    click.Argument(["names"], nargs=-1),
    click.Option(["--effort"], default=1.0, help="Play so many times the usual cases."),
    click.Option(
        ["--on"],
        type=click.Choice(list(BENCHMARKS)),
        multiple=True,
        metavar="BENCHMARK",
        help="In place of each rule's own.",
    ),
    click.Option(["--together"], is_flag=True, help="Switch the rules off all at once."),
]
