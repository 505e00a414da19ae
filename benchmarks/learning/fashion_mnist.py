"""The accuracy of a network of 199,210 weights on Fashion-MNIST, from gradients and from losses alone.

It needs the data, from Debian's package dataset-fashion-mnist.
"""

import time

from benchmarks.shared.example_runs import example, run_file
from seedswarm.runs.in_process import InProcessRun
from seedswarm.search.stopping import Stop

ACCURACY, CHECK_GENERATIONS = 0.8, 100


def gradients() -> None:
    """The whole of examples/fashion.toml, whose nodes backpropagate."""
    run = run_file(example("fashion"))
    solo = InProcessRun.of(run).run(run.stop)
    print(
        f"{solo.report()['accuracy']:.2%} after {solo.search.generation:,} generations; "
        f"{len(solo.records[-1].step):,} bytes a step"
    )


def losses() -> None:
    """The processor time and evaluations until 80% are right or the example ends, with two kinds of noise."""
    for name in ("fashion-rank-one", "fashion-losses"):
        run = run_file(example(name))
        solo, seconds, accuracy = InProcessRun.of(run), 0.0, 0.0
        while accuracy < ACCURACY and solo.search.generation < run.stop.generations:
            start = time.process_time()
            solo.run(Stop(generations=solo.search.generation + CHECK_GENERATIONS))
            seconds += time.process_time() - start
            accuracy = solo.report()["accuracy"]
        print(
            f"{name}: {accuracy:.1%} after {seconds:.0f} s and {solo.search.evaluations:,} evaluations",
            flush=True,
        )


PARTS = [gradients, losses]
