"""What 1,000 generated adversaries do to generated runs, in virtual time.

Target: no wrong result, bad record, false stop or wrong ban, and no run takes over twice as long as without the
adversary. A fault names its seed. A few of the default seeds miss the last limit: see docs/benchmarks.md.
"""

from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice
from statistics import median, quantiles

import click

from benchmarks.shared import options
from benchmarks.shared.targets import require
from seedswarm.search import strategies
from seedswarm_harness.virtual import trials
from seedswarm_harness.virtual.trial_settings import searches


def judge(seed: int) -> trials.Verdict:
    try:
        return trials.judge(*trials.draw(seed))
    except Exception as error:
        return trials.Verdict(float("inf"), [repr(error)])


def show(seed: int, verdict: trials.Verdict) -> None:
    setting, adversary = trials.draw(seed)
    print(f"seed {seed}: {'; '.join(verdict.faults) or f'{verdict.slowdown:.2f} times as long'}")
    print(f"    {setting}\n    {adversary}", flush=True)


def main(first: int, seeds: int, problem: str | None) -> None:
    drawn = (seed for seed in count(first) if problem in (None, trials.draw(seed)[0].problem))
    chosen, verdicts = list(islice(drawn, seeds)), {}
    with ProcessPoolExecutor() as pool:
        for seed, verdict in zip(
            chosen, pool.map(judge, chosen, chunksize=trials.SEEDS_A_SETTING), strict=True
        ):
            verdicts[seed] = verdict
            if verdict.faults:
                show(seed, verdict)
    faulty = sum(bool(verdict.faults) for verdict in verdicts.values())
    cuts = quantiles([verdict.slowdown for verdict in verdicts.values()], n=100, method="inclusive")
    print(f"{faulty} of {len(chosen):,} adversaries found a fault")
    slow = [verdict.first_slowdown for verdict in verdicts.values() if verdict.first_slowdown]
    over = sum(each > trials.SLOWDOWN_ALLOWED for each in slow)
    print(
        f"{len(slow)} were slow on their first seed and were played on more; {over} of those were over the limit"
    )
    for name in strategies.SEARCHES:
        own = [verdicts[seed].slowdown for seed in chosen if f'"{name}"' in trials.draw(seed)[0].strategy]
        if own:
            print(f"{name}: {len(own)} adversaries, median {median(own):.2f}, worst {max(own):.2f}")
    print(
        f"time to the target, against none: median {cuts[49]:.2f}, 99th percentile {cuts[98]:.2f}. The worst:"
    )
    show(*max(verdicts.items(), key=lambda pair: pair[1].slowdown))
    require(no_faults=not faulty)


PARTS = [main]
OPTIONS = [
    options.count("--first", 0, "The first seed.", least=0),
    options.count("--seeds", 1000, "How many to play.", least=2),
    click.Option(
        ["--problem"],
        type=click.Choice(sorted({problem for problem, _ in searches()})),
        help="Play only the seeds that draw this one, such as Decay for fits.",
    ),
]
