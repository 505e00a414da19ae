"""The accuracy of a small network on handwritten digits with each strategy, and what each costs.

It prints a Markdown table. The first two rows are examples/digits.toml.

Extra: digits
"""

from __future__ import annotations

from benchmarks.shared.example_runs import Tables, changed, example, model_bytes, run_file
from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round
from seedswarm.runs.in_process import InProcessRun


class Metered(InProcessRun):
    answer_bytes = 0

    def answers(self, round: Round) -> list[Floats]:
        answers = super().answers(round)
        # The parent's losses travel as float64, all else as float32.
        self.answer_bytes += 4 * (sum(map(len, answers)) + round.parents)
        return answers


def digits(generations: int, **strategy: object) -> Tables:
    return example("digits") | {"strategy": strategy, "stop": {"generations": generations}}


METHODS = {
    "`gradient`": example("digits"),
    "`vote`": changed(example("digits"), "strategy", use="vote"),
    "`gradient`, slopes, 1 bit": digits(800, probes="slopes", bits=1),
    "`gradient`, backprop": digits(300, probes="backprop"),
    "`subspace`": digits(300, use="subspace"),
    "`subspace`, backprop": digits(800, use="subspace", probes="backprop"),
    "`snake`": digits(2000, use="snake"),
    "finite differences": digits(100, noise="coordinate", probes="one-sided", bits=32, shaping="none"),
    "plain backpropagation": digits(
        300, noise="coordinate", probes="backprop", population=2410, bits=32, shaping="none"
    ),
}


def row(name: str, tables: Tables) -> str:
    run = run_file(tables)
    solo = Metered.of(run)
    assert isinstance(solo, Metered)
    solo.run(run.stop)
    steps = sum(len(record.step) for record in solo.records)
    counts = solo.search.generation, solo.search.evaluations, steps, solo.answer_bytes, model_bytes(solo)
    return (
        f"| {name} | {solo.report()['accuracy']:.1%} | " + " | ".join(f"{count:,}" for count in counts) + " |"
    )


def main() -> None:
    print("| method | accuracy | generations | evaluations | step bytes | answer bytes | model bytes |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, tables in METHODS.items():
        print(row(name, tables), flush=True)


PARTS = [main]
