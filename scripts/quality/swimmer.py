"""Episodes until examples/swimmer.toml stops, and its return on unseen episodes, for five seeds."""

from __future__ import annotations

import math
import statistics

from runs import example, score, train

TARGET = 325


def main() -> None:
    counts = []
    for seed in range(1, 6):
        solo = train(example("swimmer") | {"seed": seed})
        # The generation that meets the stop is evaluated but not committed.
        episodes, result = solo.search.evaluations + solo.search.ask().evaluations, score(solo)
        print(f"seed {seed}: return {result:.0f} after {episodes} episodes", flush=True)
        counts.append(episodes if result >= TARGET else math.inf)
    solved = sum(map(math.isfinite, counts))
    print(f"{solved} of {len(counts)} reach {TARGET}; median {statistics.median(counts)} episodes")


if __name__ == "__main__":
    main()
