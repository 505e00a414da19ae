"""The 53 least-squares problems of Moré and Wild, from the package optimagic."""

from typing import Any

from optimagic.benchmarking.more_wild import MORE_WILD_PROBLEMS


def more_wild_problems() -> dict[str, dict[str, Any]]:
    # The set has one more, with 100 parameters, which is not theirs.
    return {name: each for name, each in MORE_WILD_PROBLEMS.items() if len(each["start_x"]) <= 12}


def target_of(problem: dict[str, Any]) -> float:
    """The loss at which one of those problems counts as solved."""
    return problem["solution_criterion"] + 1e-5 * (problem["start_criterion"] - problem["solution_criterion"])
