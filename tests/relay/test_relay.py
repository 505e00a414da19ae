"""Labs behind relays: in virtual time, and with real processes."""

from dataclasses import replace

import pytest

from benchmarks.shared.commands import free_address, wait_for
from benchmarks.shared.sphere_swarms import run_to
from seedswarm.core.conversation import Task
from seedswarm.core.errors import UserError
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import SLOW, alone, by_name, play, refusal, run_text

RELAY = Group(name="relay", relay=True, link="dialup")
WIDE = "population = 128, unit = 1"


def lab(*groups, relay=RELAY, seed=0):
    return Scenario(
        (relay, *(group.model_copy(update={"behind": "relay"}) for group in groups)),
        seed=seed,
        evaluation_ms=500,
    )


@pytest.mark.parametrize(
    "strategy",
    [
        WIDE,
        'use = "vote", population = 8, ballots = 20',
        'use = "subspace", unit = 1',
        'use = "snake", samples = 4',
    ],
)
def test_a_lab_makes_the_chain_of_a_run_without_it(strategy):
    text = run_text(30, strategy)
    result = play(text, lab(Group(nodes=6)))
    assert (result["head"], result["digest"]) == alone(text)
    members = [node for node in result["nodes"] if node.get("behind") == "relay-1"]
    assert {(node["state"], node["digest"]) for node in members} == {("trusted", result["digest"])}
    assert len(members) == 6


def test_each_step_crosses_the_uplink_once():
    text = run_text(
        30, 'population = 256, probes = "slopes", bits = 32, unit = 4', top="trust = { share = 1 }"
    )
    nodes = by_name(play(text, lab(Group(nodes=16))))
    steps = 30 * 4 * 128
    assert steps < nodes["relay-1"]["bytes_down"] < 2 * steps
    assert all(nodes[f"node-{number}"]["bytes_down"] > steps for number in range(1, 17))
    assert nodes["relay-1"]["evaluations"] > 3 * nodes["anchor"]["evaluations"]


@pytest.mark.slow
def test_a_relay_that_keeps_dying_loses_no_step():
    text = run_text(40, WIDE)
    swarm = VirtualSwarm(
        RunFile.parse(text), lab(Group(nodes=4), relay=RELAY.model_copy(update={"up_s": 100}))
    )
    assert swarm.run(1e5)
    assert swarm.result()["head"] == alone(text)[0]
    assert swarm.nodes["relay-1"]._life > 3
    assert not any(node["reason"] for node in swarm.result()["nodes"])


@pytest.mark.parametrize(
    ("kind", "honest", "liars"), [("flip", 15, 1), ("sleeper", 15, 1), ("sleeper", 1, 1), ("collude", 10, 6)]
)
@pytest.mark.slow
def test_liars_are_caught_in_the_lab_and_do_not_ban_it(kind, honest, liars):
    nodes = by_name(
        play(run_text(40, WIDE), lab(Group(nodes=honest), Group(name="liar", nodes=liars, liar=kind)))
    )
    assert {name for name, node in nodes.items() if node["state"] == "banned"} == {
        f"liar-{n + 1}" for n in range(liars)
    }
    assert nodes["relay-1"]["state"] == "trusted"
    assert kind != "flip" or nodes["liar-1"]["lies_committed"] == 0


def test_a_relay_rechecks_what_is_disputed_upstream():
    """With the relay's own audits off, only a dispute can show the liar."""
    swarm = VirtualSwarm(
        RunFile.parse(run_text(60, WIDE)), lab(Group(nodes=7), Group(name="liar", liar="flip"))
    )
    liar, relay = swarm.nodes["liar-1"], swarm.nodes["relay-1"]
    role, liar.liar = liar.liar, None
    while not (relay.hub.up and relay.hub.core.pages.generation >= 15):
        swarm.run(swarm.clock.now + 1)
    relay.hub.core.dispatcher.reputations.audit_rate = lambda member: 0
    liar.liar = role
    swarm.run()
    nodes = by_name(swarm.result())
    assert (nodes["liar-1"]["state"], nodes["relay-1"]["state"]) == ("banned", "trusted")


def test_a_relay_that_missed_the_news_of_its_trust_hears_it_when_it_reconnects():
    swarm = VirtualSwarm(RunFile.parse(run_text(None, WIDE)), lab(Group(nodes=6)))
    run_to(swarm, 5)
    relay = swarm.nodes["relay-1"]
    # The notice that it was set aside has arrived, and the stream breaks before the next one.
    relay.hub.core.follow(Task(pb.Update(notice=pb.Notice(code=pb.Notice.REJECTED))), "", swarm.clock.now)
    relay.stream.close_down()
    run_to(swarm, 8)
    before = by_name(swarm.result())["node-1"]["checked"]
    run_to(swarm, 12)
    assert by_name(swarm.result())["node-1"]["checked"] > before + 20


def test_a_liar_that_calls_itself_a_relay_is_still_banned():
    scenario = Scenario((Group(nodes=4), Group(name="liar", liar="sleeper")), evaluation_ms=500)
    swarm = VirtualSwarm(RunFile.parse(run_text(30, WIDE)), scenario)
    swarm.nodes["liar-1"].role = replace(swarm.nodes["liar-1"].role, relay=True)
    swarm.run()
    assert by_name(swarm.result())["liar-1"]["banned_at"] < 20


def test_a_scenario_names_its_relays_first():
    with pytest.raises(UserError, match="names no earlier group"):
        Scenario((Group(behind="relay"), RELAY))


@pytest.mark.slow
def test_simulate_runs_a_real_lab(shell):
    shell.write("run.toml", text := run_text(45, objective="dimensions = 40, wait = 0.01"))
    shell.write(
        "lab.toml", 'group = [{ name = "r", relay = true, link = "dsl" }, { behind = "r", liar = "flip" }]'
    )
    result = shell.json("simulate", "run.toml", "--scenario", "lab.toml")
    assert result["head"] == alone(text)[0]
    assert [(node["state"], node.get("behind")) for node in result["nodes"]] == [
        ("anchor", None),
        ("trusted", None),
        ("probation", "r-1"),
    ]


@pytest.mark.slow
def test_a_real_relay_is_killed_and_its_member_goes_on(shell):
    shell.write("run.toml", run_text(None, objective=SLOW))
    server, address = shell.serve(), free_address()
    (invite,) = shell.invites(server)
    relay = shell.join(invite, "relay", "--relay", address)
    (own_invite,) = shell.invites(relay)
    assert shell.run("invite", "relay") == own_invite + "\n" != invite + "\n"
    member = shell.join(own_invite, "member")
    wait_for(lambda: "member is now trusted" in relay.err)
    relay.kill()
    shell.wait_generations(5)
    server.kill()

    shell.write("run.toml", text := run_text(shell.status()["generation"] + 5, objective=SLOW))
    shell.run("pause", "run")
    server, relay = shell.serve(), shell.join(invite, "relay", "--relay", address)
    wait_for(lambda: "member joined (trusted)" in relay.err)
    shell.run("resume", "run")
    head, digest = alone(text)
    assert head in server.succeed()
    assert digest in relay.succeed()
    assert digest in member.succeed()
    assert set(by_name(shell.status())) == {"anchor", "relay"}
    assert set(by_name(shell.status("relay"))) == {"member"}
    assert "only anchor" in refusal(shell.start("invite", "relay", "--anchor"))
