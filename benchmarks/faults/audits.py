"""What audits cost honest nodes, and how soon they catch a liar, in virtual time."""

from statistics import median

from benchmarks.shared.sphere_swarms import ROUGH, Flaws, finish, run_to, swarm_of
from seedswarm_harness.scenario import Group
from seedswarm_harness.virtual import machines
from seedswarm_harness.virtual.swarm import VirtualSwarm

GRADIENT, VOTE = "population = 80, unit = 1, sigma = 0.02", 'use = "vote", population = 8, ballots = 20'
MIXES: dict[str, Flaws] = {
    "glitches": (machines.rounding, machines.glitches),
    "coarse rounding": (machines.coarse_rounding,),
    "true noise": (machines.true_noise,),
    "all three": (machines.coarse_rounding, machines.true_noise, machines.glitches),
}
# Each volunteer's objective raises for the first of these many seconds out of the second.
OUTAGE_SECONDS, OUTAGE_PERIOD = 20, 600


def add_outages(swarm: VirtualSwarm) -> None:
    for node in list(swarm.nodes.values())[1:]:
        phase = node.rng.uniform(0, OUTAGE_PERIOD)
        flaw = machines.outages(
            lambda phase=phase: (swarm.clock.now + phase) % OUTAGE_PERIOD < OUTAGE_SECONDS
        )
        node.objective = machines.FlawedObjective(node.objective, flaw)


def treatment(strategy: str, flaws: Flaws, generations: int, seed: int = 0) -> tuple[int, int, float]:
    """Of 20 honest nodes with outages: the bans, the set-asides for mismatches, and the share of time trusted."""
    swarm, trusted = swarm_of(strategy, ROUGH, generations, seed, flaws), []
    add_outages(swarm)
    members = swarm.coordinator.core.roster.members.values()
    swarm.coordinator.core.observers.append(lambda *_: trusted.append(sum(m.counts for m in members) - 1))
    banned = sum(node["state"] == "banned" for node in finish(swarm))
    return banned, sum(member.lies for member in members), sum(trusted) / len(trusted) / 20


def honest(generations: int = 625) -> None:
    """How 20 honest nodes are treated, whose machines have outages and other flaws."""
    for strategy in (GRADIENT, VOTE):
        for name, flaws in MIXES.items():
            banned, set_aside, trusted = treatment(strategy, flaws, generations)
            print(
                f"{strategy}, outages and {name}: in {20 * generations:,} node-generations, {banned} bans and "
                f"{set_aside} set aside for mismatches; trusted {trusted:.1%} of the time",
                flush=True,
            )


def generations_to_catch(seed: int, flaws: Flaws = (), settled: int = 100, patience: int = 100) -> int:
    """From when a long-trusted node begins to flip its slopes until it is set aside, or `patience`."""
    groups = Group(nodes=19), Group(name="liar", liar="flip")
    swarm = swarm_of(GRADIENT, groups, settled + patience, seed, flaws)
    node = swarm.nodes["liar-1"]
    liar, node.liar = node.liar, None
    run_to(swarm, settled)
    member = next(each for each in swarm.coordinator.core.roster.members.values() if each.name == "liar-1")
    node.liar = liar
    for waited in range(patience):
        run_to(swarm, settled + waited)
        if not member.counts:
            return waited
    return patience


def sleeper() -> None:
    """The generations until a long-trusted node that begins to lie is set aside, over nine seeds."""
    for title, flaws in {"exact": (), "truly noisy": MIXES["true noise"]}.items():
        waits = [generations_to_catch(seed, flaws) for seed in range(9)]
        print(f"{title} objective: set aside after a median of {median(waits)}, at most {max(waits)}")


def audit_share(nodes: int, settle: int, generations: int) -> tuple[float, float, int]:
    """Of all evaluations in a settled swarm, the share that repeats others and the anchor's; and who is trusted."""
    swarm = swarm_of(
        f'use = "gradient", population = {8 * nodes}, unit = 1',
        (Group(nodes=nodes, link="dsl"),),
        settle + generations,
        0,
    )
    run_to(swarm, settle)
    before, after = swarm.result()["nodes"], finish(swarm)
    total, repeats = (
        sum(n[key] for n in after) - sum(n[key] for n in before) for key in ("evaluations", "rechecks")
    )
    anchor = after[0]["evaluations"] - before[0]["evaluations"]
    return repeats / total, anchor / total, sum(node["state"] == "trusted" for node in after)


def cost() -> None:
    """The share of a settled swarm's evaluations that are audits."""
    for nodes, generations in ((20, 100), (1000, 10)):
        repeats, anchor, trusted = audit_share(nodes, 30, generations)
        print(
            f"{nodes:,} nodes, {trusted:,} trusted: audits are {repeats:.1%}; the anchor makes {anchor:.2%}",
            flush=True,
        )


PARTS = [honest, sleeper, cost]
