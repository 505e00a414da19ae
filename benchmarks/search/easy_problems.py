"""How many of 1,000 generated easy problems are solved, and whether success is ever claimed wrongly.

Target: `minimize` and a run file each solve them all.
"""

from concurrent.futures import ProcessPoolExecutor
from statistics import median

from benchmarks.shared import options
from benchmarks.shared.problems.easy import by_minimize, by_run_file
from benchmarks.shared.targets import require


def main(first: int, problems: int) -> None:
    numbers, unsolved = range(first, first + problems), []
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
            unsolved += missed
    require(all_solved=not unsolved)


PARTS = [main]
OPTIONS = [
    options.count("--first", 0, "The first problem. Defaults were chosen on those from 10,000.", least=0),
    options.count("--problems", 1000, "How many to solve."),
]
