"""A snake that re-fits against one that only grows, with the same segments, on digits."""

from __future__ import annotations

from runs import example, summary, train

SEGMENTS = 256


def main() -> None:
    for seed in range(1, 4):
        for refit in (0, 3):
            tables = {
                "seed": seed,
                "strategy": {"use": "snake", "segments": SEGMENTS, "refit": refit},
                "stop": {"generations": SEGMENTS * (refit + 1)},
            }
            print(f"seed {seed}, refit = {refit}: {summary(train(example('digits') | tables))}", flush=True)


if __name__ == "__main__":
    main()
