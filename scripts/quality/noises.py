"""`walsh` against `gaussian` and `rank-one` on the digits and CartPole examples, over eight seeds."""

from __future__ import annotations

import statistics

from runs import Tables, changed, example, score, train

SEEDS = range(1, 9)
# Short of the example's stop, so that a slower learner would show.
DIGITS_GENERATIONS = 300


def compare(tables: Tables) -> None:
    for noise in ("walsh", "gaussian", "rank-one"):
        scores = [score(train(changed(tables, "strategy", noise=noise) | {"seed": seed})) for seed in SEEDS]
        error = statistics.stdev(scores) / len(scores) ** 0.5
        print(
            f"{tables['name']}, {noise}: mean {statistics.mean(scores):.4g} ± {error:.2g}, "
            f"worst {min(scores):.4g}",
            flush=True,
        )


def main() -> None:
    compare(changed(example("digits"), "stop", generations=DIGITS_GENERATIONS))
    compare(example("cartpole"))


if __name__ == "__main__":
    main()
