"""A reward's default settings on other rewards and models than the example's. Name some cases to run only those."""

from __future__ import annotations

import json
import re
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import Any

from runs import ROOT, changed, example, run_file
from seedswarm.runs.in_process import InProcessRun
from seedswarm.search.stopping import Stop

GENERATIONS = 8
PRAISE = {
    "good",
    "great",
    "best",
    "amazing",
    "beautiful",
    "fun",
    "love",
    "loved",
    "success",
    "perfect",
    "nice",
}
DATA = {
    "sums": [{"prompt": f"What is {a} plus {b}?", "sum": a + b} for a, b in product(range(1, 13), repeat=2)],
    "praise": [
        {"prompt": f"{whose} {thing} {verb}"}
        for whose, thing, verb in product(
            ("The", "My", "Their", "That", "Our", "His"),
            ("film", "hotel", "trip", "book", "meal", "show", "game", "week"),
            ("was", "is", "felt"),
        )
    ],
}
CASES: dict[str, dict[str, Any]] = {
    "adapters": {"lora": 8},
    "sums": {"max_new_tokens": 8},
    "praise": {"model": "distilbert/distilgpt2", "max_new_tokens": 8},
}


def sums(completion: str, example: dict[str, Any]) -> float:
    """1 for the right number alone, and less the more is said before it."""
    words = re.findall(r"\w+", completion)
    return 1 / len(words) if words[-1:] == [str(example["sum"])] else 0.0


def praise(completion: str, example: dict[str, Any]) -> float:
    """How many different words of praise there are."""
    return len(PRAISE.intersection(re.findall(r"\w+", completion.lower())))


def main() -> None:
    for name in sys.argv[1:] or CASES:
        with tempfile.TemporaryDirectory() as folder:
            files = {
                "data": f"{ROOT}/examples/lm/reviews.jsonl",
                "reward": f"{ROOT}/examples/lm/reward.py:score",
            }
            if name in DATA:
                files = {"data": f"{folder}/data.jsonl", "reward": f"{__file__}:{name}"}
                Path(files["data"]).write_text("".join(json.dumps(line) + "\n" for line in DATA[name]))
            solo = InProcessRun.of(
                run_file(changed(example("lm/reviews"), "objective", **files, **CASES[name]))
            )
        objective, position = solo.problem.objective, solo.parameters.position
        before = objective.report(position)["reward"]
        solo.run(Stop(generations=GENERATIONS))
        shown = [each["completion"] for each in objective.sample_completions(position)]
        print(
            f"{name}: held-out reward {before:.2f} -> {objective.report(position)['reward']:.2f}; {shown}",
            flush=True,
        )


if __name__ == "__main__":
    main()
