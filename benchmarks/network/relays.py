"""A lab behind a relay on dial-up, with real processes; and 100,000 nodes behind relays, in virtual time."""

import gc
import time

from benchmarks.shared import parts
from benchmarks.shared import steady_state as steady
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm


def lab() -> None:
    """Slopes keep the answers small, and 32-bit coefficients make the step most of what comes down."""
    text = """
    objective = { use = "sphere", dimensions = 1000, wait = 0.05 }
    strategy = { population = 512, probes = "slopes", bits = 32, unit = 2 }
    trust = { share = 1 }
    """
    groups = Group(name="relay", relay=True, link="dialup"), Group(nodes=16, behind="relay")
    found = steady.measure(text, Scenario(groups), 12, 10)
    members = [size for name, size in found.bytes_down.items() if name.startswith("node")]
    print(f"a step is {4 * 256:,} bytes and a header; a generation takes {found.seconds:.1f} s")
    print(f"down the dial-up link in a generation: {found.bytes_down['relay-1']:,.0f} bytes")
    print(f"from the relay to its {len(members)} members: {sum(members):,.0f} bytes")
    print(
        f"the lab makes {found.evaluations['relay-1'] / sum(found.evaluations.values()):.0%} of the evaluations"
    )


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


def crowd(nodes: int = 100_000, relays: int = 100, generations: int = 3) -> None:
    """It takes over twenty minutes, and 6 GB."""
    # Searching millions of live objects for garbage would take longer than the simulation.
    gc.disable()
    messages((Group(nodes=1000, link="dsl"),), 1000, generations)
    labs = Group(name="relay", nodes=relays, relay=True, link="dsl"), Group(nodes=nodes, behind="relay")
    messages(labs, nodes, generations)


if __name__ == "__main__":
    parts.run(__doc__, lab, crowd)
