"""Generated adversaries against generated runs, in virtual time. A fault names its seed."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice
from statistics import median, quantiles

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=1000)
    parser.add_argument(
        "--problem",
        choices={problem for problem, _ in searches()},
        help="Play only the seeds that draw this one, such as Decay for fits.",
    )
    arguments = parser.parse_args()
    drawn = (
        seed for seed in count(arguments.first) if arguments.problem in (None, trials.draw(seed)[0].problem)
    )
    seeds, verdicts = list(islice(drawn, arguments.seeds)), {}
    with ProcessPoolExecutor() as pool:
        for seed, verdict in zip(
            seeds, pool.map(judge, seeds, chunksize=trials.SEEDS_A_SETTING), strict=True
        ):
            verdicts[seed] = verdict
            if verdict.faults:
                show(seed, verdict)
    faulty = sum(bool(verdict.faults) for verdict in verdicts.values())
    cuts = quantiles([verdict.slowdown for verdict in verdicts.values()], n=100, method="inclusive")
    print(f"{faulty} of {len(seeds):,} adversaries found a fault")
    slow = [verdict.first_slowdown for verdict in verdicts.values() if verdict.first_slowdown]
    over = sum(each > trials.SLOWDOWN_ALLOWED for each in slow)
    print(
        f"{len(slow)} were slow on their first seed and were played on more; {over} of those were over the limit"
    )
    for name in strategies.SEARCHES:
        own = [verdicts[seed].slowdown for seed in seeds if f'"{name}"' in trials.draw(seed)[0].strategy]
        if own:
            print(f"{name}: {len(own)} adversaries, median {median(own):.2f}, worst {max(own):.2f}")
    print(
        f"time to the target, against none: median {cuts[49]:.2f}, 99th percentile {cuts[98]:.2f}. The worst:"
    )
    show(*max(verdicts.items(), key=lambda pair: pair[1].slowdown))
    raise SystemExit(bool(faulty))


if __name__ == "__main__":
    main()
