"""Seeded easy problems: how many `minimize` and a run file solve, and whether success is ever claimed wrongly."""

import argparse
import os
from concurrent.futures import ProcessPoolExecutor
from statistics import median

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


from benchmarks.shared.problems.easy import by_minimize, by_run_file


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first", type=int, default=0, help="Defaults were chosen on those from 10,000.")
    parser.add_argument("--problems", type=int, default=1000)
    chosen = parser.parse_args()
    numbers = range(chosen.first, chosen.first + chosen.problems)
    with ProcessPoolExecutor() as pool:
        for solve in (by_minimize, by_run_file):
            results = dict(zip(numbers, pool.map(solve, numbers, chunksize=10), strict=True))
            missed = [number for number, (solved, _, _) in results.items() if not solved]
            wrong = [number for number in missed if results[number][1]]
            print(
                f"{solve.__name__}: {len(numbers) - len(missed)} of {len(numbers)} solved, with a median of "
                f"{median(calls for _, _, calls in results.values()):,.0f} evaluations; "
                f"{sum(claimed for _, claimed, _ in results.values())} successes; "
                f"missed {missed}; wrong successes {wrong}",
                flush=True,
            )


if __name__ == "__main__":
    main()
