"""Generated adversaries against generated runs, in virtual time. A fault names its seed."""

import argparse
from concurrent.futures import ProcessPoolExecutor
from statistics import quantiles

from seedswarm_harness.virtual import trials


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
    parser.add_argument("--seeds", type=int, default=1200)
    arguments = parser.parse_args()
    seeds, verdicts = range(arguments.first, arguments.first + arguments.seeds), {}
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
    print(f"{sum(verdict.replayed for verdict in verdicts.values())} were too slow on their first seed")
    print(
        f"time to the target, against none: median {cuts[49]:.2f}, 99th percentile {cuts[98]:.2f}. The worst:"
    )
    show(*max(verdicts.items(), key=lambda pair: pair[1].slowdown))
    raise SystemExit(bool(faulty))


if __name__ == "__main__":
    main()
