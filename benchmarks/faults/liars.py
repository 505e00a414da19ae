"""The accuracy on handwritten digits when up to 6 of 20 nodes lie, in virtual time.

Extra: digits
"""

import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import mean
from typing import Any

from benchmarks.shared import options
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Scenario
from seedswarm_harness.virtual import trials
from seedswarm_harness.virtual.adversaries import Adversary
from seedswarm_harness.virtual.swarm import VirtualSwarm

# Each has a unit for every node.
SEARCHES = {"gradient": "population = 120, unit = 3", "vote": "population = 48, ballots = 20"}
GENERATIONS = 200


def run_file(use: str, seed: int, defended: bool = True, generations: int = GENERATIONS) -> RunFile:
    runoff = ", runoff = false" if use == "vote" and not defended else ""
    return RunFile.parse(f"""
    seed = {seed}
    objective = {{ use = "classify", dataset = "digits" }}
    strategy = {{ use = "{use}", {SEARCHES[use]}{runoff} }}
    trust = {{ check = {str(defended).lower()} }}
    stop = {{ generations = {generations} }}
    """)


def named(
    use: str, liars: str | None, seed: int, defended: bool = True, generations: int = GENERATIONS
) -> dict[str, Any]:
    scenario = Scenario.simple(20, dishonest=(liars,) if liars else (), seed=seed)
    swarm = VirtualSwarm(run_file(use, seed, defended, generations), scenario)
    swarm.run()
    return swarm.result()


def generated(use: str, runs: int, seed: int) -> dict[str, Any]:
    """The adversaries share the seeds of the `runs` without one. The anchor is three times as slow as a volunteer."""
    setting = trials.Setting(seed % runs, "", anchor_slowdown=3)
    adversary = Adversary.draw(random.Random(f"digits {seed}"), setting.most_liars)
    swarm = trials.swarm_of(run_file(use, setting.seed), setting, adversary)
    swarm.run()
    return swarm.result()


def row(title: str, results: list[dict[str, Any]], honest: list[dict[str, Any]]) -> str:
    accuracies = [result["report"]["accuracy"] for result in results]
    drops = [honest[seed % len(honest)]["report"]["accuracy"] - each for seed, each in enumerate(accuracies)]
    nodes = [node for result in results for node in result["nodes"]]
    banned = sum(node["state"] == "banned" and node["name"].startswith("node") for node in nodes)
    worst = f"{100 * max(drops):.1f} (seed {drops.index(max(drops))})"
    return f"{title:<26}  {mean(accuracies):>8.1%}  {worst:>16}  {banned:>13}"


def main(strategy: tuple[str, ...], seeds: int, adversaries: int) -> None:
    numbers = range(seeds)
    with ProcessPoolExecutor() as pool:
        for use in strategy:
            print(f"{use:<26}  accuracy  most points lost  honest banned")
            cases = {
                "no liars": (partial(named, use, None), numbers),
                f"{adversaries} adversaries": (
                    partial(generated, use, seeds),
                    range(adversaries),
                ),
                "6 collude": (partial(named, use, "6:collude"), numbers),
                "10 flip, undefended": (partial(named, use, "10:flip", defended=False), numbers),
            }
            honest: list[dict[str, Any]] = []
            for title, (play, its_seeds) in cases.items():
                results = list(pool.map(play, its_seeds))
                honest = honest or results
                print(row(title, results, honest), flush=True)


PARTS = [main]
OPTIONS = [
    options.choices("--strategy", SEARCHES),
    options.count("--seeds", 3, "Runs for each row."),
    options.count("--adversaries", 24, "How many to generate."),
]
