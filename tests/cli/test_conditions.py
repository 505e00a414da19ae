"""Real swarms on awkward networks and machines, and under the owner's commands."""

import shutil
import signal
import socket

import pytest

from benchmarks.network import traffic
from benchmarks.shared.commands import free_address, wait_for
from support import by_name, refusal, run_text

ENDLESS = run_text(None, objective="dimensions = 40, noise = 0.01, wait = 0.003")


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


def works(shell, name):
    before = wait_for(lambda: shell.node(name).get("state") == "trusted" and shell.node(name))["evaluations"]
    return wait_for(lambda: shell.node(name)["evaluations"] > before)


@pytest.mark.parametrize("use", ["vote", "gradient"])
@pytest.mark.slow
def test_steady_traffic_is_a_few_hundred_bytes(use):
    found = traffic.measure(use, 1000, generations=30)
    assert found.evaluations > 4
    assert 150 < found.bytes <= found.allowed


@pytest.mark.slow
def test_a_proxy_in_the_environment_a_frozen_node_and_a_new_address(shell):
    shell.write("run.toml", ENDLESS)
    nowhere = f"http://{free_address()}"
    proxies = dict.fromkeys(("http_proxy", "https_proxy", "HTTPS_PROXY", "grpc_proxy"), nowhere) | {
        "no_proxy": ""
    }
    server = shell.serve(**proxies)
    node = shell.join(shell.invites(server)[0], "a", **proxies)
    assert works(shell, "a")

    node.signal_all(signal.SIGSTOP)
    shell.wait_generations(30)
    node.signal_all(signal.SIGCONT)
    assert works(shell, "a")
    assert "rejected" not in server.err + node.err

    for command in (node, server):
        command.process.terminate()
        command.wait()
    shell.address = free_address("::1" if has_ipv6() else "127.0.0.1")
    server = shell.serve()
    node = shell.join(shell.invites(server)[0], "a")
    wait_for(lambda: "a joined (trusted)" in server.err)
    assert works(shell, "a")
    assert f"at {shell.address}" in node.err
    assert set(by_name(shell.status())) == {"anchor", "a"}


@pytest.mark.skipif(not shutil.which("faketime"), reason="needs the faketime program")
@pytest.mark.parametrize("offset", ["-1d", "+1d"])
@pytest.mark.slow
def test_a_clock_that_is_a_day_off(shell, offset):
    shell.write("run.toml", run_text(10))
    server = shell.serve("--wait-for", 1)
    prefix = ("faketime", "--exclude-monotonic", "-m", "-f", offset)
    node = shell.join(shell.invites(server)[0], "a", prefix=prefix)
    server.succeed()
    assert shell.status()["digest"] in node.succeed()
    assert node.err[:10] != server.err[:10]


@pytest.mark.slow
def test_the_owners_commands_act_on_a_live_run(shell):
    shell.write("run.toml", ENDLESS)
    server = shell.serve()
    shell.invites(server)
    friend = shell.run("invite", "run", "--name", "friend", "--uses", 1, "--expires", "1h").strip()
    node = shell.join(friend, "a")
    assert works(shell, "a")
    assert "has been used up" in refusal(shell.join(friend, "b"))
    assert "has expired" in refusal(
        shell.join(shell.run("invite", "run", "--name", "old", "--expires", "0.1s"), "b")
    )

    wait_for(lambda: shell.node("a")["unchecked"])
    shell.run("pause", "run")
    wait_for(lambda: shell.status()["reason"] == "paused")
    assert "a is banned; its answers went unchecked in generations" in shell.run("ban", "run", "a")
    assert refusal(node) == "error: this node is banned: the owner banned this node"
    paused_at = shell.status()["generation"]

    shell.run("revoke", "run", "public")
    assert "has been revoked" in refusal(shell.join(shell.invites(server)[0], "b"))
    server.kill()
    server = shell.serve()
    assert "is banned" in refusal(shell.join(friend, "a"))
    shell.run("unban", "run", "a")
    shell.join(friend, "a")
    wait_for(lambda: "a joined (probation)" in server.err)
    assert shell.status()["generation"] == paused_at
    shell.run("resume", "run")
    assert works(shell, "a")
    assert "there is no node named 'nobody'" in refusal(shell.start("ban", "run", "nobody"))


@pytest.mark.slow
def test_liars_among_real_processes(shell):
    shell.write("run.toml", run_text(40))
    shell.write(
        "mine.py",
        "from seedswarm_harness import Liar\nclass Half(Liar):\n"
        "    def lie(self, round, unit, honest):\n        return honest / 2\n",
    )
    nodes = by_name(
        shell.json("simulate", "run.toml", "--nodes", 2, "--liars", "1:mine.py:Half", "--link", "dsl")
    )
    assert (nodes["node-1"]["state"], nodes["liar-1"]["state"]) == ("trusted", "probation")
    assert nodes["liar-1"]["lies_told"] > nodes["liar-1"]["lies_committed"] == 0
    assert "where an anchor got" in nodes["liar-1"]["reason"]
