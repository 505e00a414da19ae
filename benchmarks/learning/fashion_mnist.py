"""Fashion-MNIST by projected gradients and from losses alone. Name some examples to run only those."""

from __future__ import annotations

import sys
import time

from benchmarks.shared.example_runs import example, run_file, score, summary
from seedswarm.runs.in_process import InProcessRun
from seedswarm.search.stopping import Stop

TARGET, CHECK_GENERATIONS = 0.8, 100


def main() -> None:
    for name in sys.argv[1:] or ["fashion", "fashion-losses", "fashion-rank-one"]:
        run = run_file(example(name))
        solo, seconds, reached = InProcessRun.of(run), 0.0, "never"
        for generations in range(CHECK_GENERATIONS, (run.stop.generations or 0) + 1, CHECK_GENERATIONS):
            start = time.process_time()
            solo.run(Stop(generations=generations))
            seconds += time.process_time() - start
            if reached == "never" and score(solo) >= TARGET:
                reached = f"after {seconds:.0f} s"
        print(
            f"{name}: {summary(solo)}; {seconds:.0f} s of processor time, {TARGET:.0%} {reached}", flush=True
        )


if __name__ == "__main__":
    main()
