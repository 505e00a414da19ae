"""The coordinator's messages with 10,000 nodes behind relays, beside 1,000 nodes without.

All is in virtual time, and there is a relay for each 1,000 nodes.
"""

import gc
import time

from benchmarks.shared import options
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm


def messages(groups: tuple[Group, ...], nodes: int, generations: int) -> None:
    """Each node has a unit a generation."""
    text = f"""
    objective = {{ use = "sphere", dimensions = 16 }}
    strategy = {{ use = "gradient", population = 1000, samples = {nodes // 500}, unit = 1 }}
    stop = {{ generations = {generations} }}
    """
    start = time.monotonic()
    swarm = VirtualSwarm(RunFile.parse(text), Scenario(groups, evaluation_ms=1000))
    swarm.run()
    result = swarm.result()
    agreed = sum(node["digest"] == result["digest"] for node in result["nodes"]) - 1
    working = sum(node["state"] == "trusted" for node in result["nodes"])
    print(
        f"{nodes:,} nodes, {sum(group.nodes for group in groups if group.relay):,} relays: "
        f"{swarm.coordinator.messages:,} messages at the coordinator in {generations} generations; "
        f"{working:,} trusted, {agreed:,} on the anchor's digest; "
        f"{result['seconds']:,.0f} virtual s in {time.monotonic() - start:.0f} s",
        flush=True,
    )


def main(nodes: int, generations: int) -> None:
    # Searching millions of live objects for garbage would take longer than the simulation.
    gc.disable()
    messages((Group(nodes=1000, link="dsl"),), 1000, generations)
    labs = (
        Group(name="relay", nodes=nodes // 1000, relay=True, link="dsl"),
        Group(nodes=nodes, behind="relay"),
    )
    messages(labs, nodes, generations)


PARTS = [main]
OPTIONS = [
    options.count(
        "--nodes", 10_000, "Behind relays. 100,000 take over twenty minutes, and 6 GB.", least=1000
    ),
    options.count("--generations", 3, "Of each run."),
]
