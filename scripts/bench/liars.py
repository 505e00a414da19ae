"""Held-out accuracy on digits when 6 of 20 nodes lie, in virtual time."""

import argparse
from statistics import mean, median
from typing import Any

from seedswarm.runfile import RunFile
from seedswarm_harness.scenario import Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm

KINDS = ("flip", "random", "lazy", "huge", "nan", "subtle", "sleeper", "collude", "sybil")
# Each has a unit for every node.
STRATEGIES = {"gradient": "population = 120, unit = 3", "vote": "population = 48, ballots = 20"}
GENERATIONS = 200


def play(
    use: str, liars: str | None, seed: int, defended: bool = True, generations: int = GENERATIONS
) -> dict[str, Any]:
    runoff = ", runoff = false" if use == "vote" and not defended else ""
    text = f"""
    seed = {seed}
    objective = {{ use = "classify", dataset = "digits" }}
    strategy = {{ use = "{use}", {STRATEGIES[use]}{runoff} }}
    trust = {{ check = {str(defended).lower()} }}
    stop = {{ generations = {generations} }}
    """
    swarm = VirtualSwarm(
        RunFile.parse(text), Scenario.simple(20, dishonest=(liars,) if liars else (), seed=seed)
    )
    swarm.run()
    return swarm.result()


def row(title: str, results: list[dict[str, Any]]) -> str:
    nodes = [node for result in results for node in result["nodes"]]
    liars = [node for node in nodes if "liar" in node]
    bans = [node["banned_at"] for node in liars if node["banned_at"] is not None]
    return (
        f"{title:<24}  {mean(result['report']['accuracy'] for result in results):>8.2%}  "
        f"{f'{len(bans)} of {len(liars)}':>13}  {median(bans) if bans else '':>9}  "
        f"{sum(node['lies_committed'] for node in liars) / len(results):>14.1f}  "
        f"{sum(node['state'] == 'banned' for node in nodes) - len(bans):>13}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--strategy", choices=STRATEGIES, action="append")
    arguments = parser.parse_args()
    cases = {
        "no liars": (None, True),
        **{kind: (f"6:{kind}", True) for kind in KINDS},
        "10 flip, undefended": ("10:flip", False),
    }
    for use in arguments.strategy or STRATEGIES:
        print(f"{use:<24}  accuracy  liars banned  median at  lies committed  honest banned")
        for title, (liars, defended) in cases.items():
            print(
                row(title, [play(use, liars, seed, defended) for seed in range(arguments.seeds)]), flush=True
            )


if __name__ == "__main__":
    main()
