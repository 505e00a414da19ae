"""Real coordinators and nodes, as separate processes over gRPC with TLS."""

import hashlib
import os
import signal
import stat

import numpy as np
import psutil
import pytest
import safetensors.numpy

import seedswarm
from benchmarks.shared.commands import wait_for
from support import SLOW, alive, alone, by_name, refusal, run_text


def gone(processes):
    return not any(alive(process.pid) for process in processes)


@pytest.mark.parametrize(
    "strategy",
    [
        'use = "gradient"',
        'use = "vote", population = 32, ballots = 3',
        'use = "subspace"',
        'use = "snake", refit = 1',
    ],
)
@pytest.mark.slow
def test_every_strategy_converges_over_grpc_and_replays(shell, strategy):
    text = run_text(150, strategy, "dimensions = 8")
    shell.write("run.toml", text)
    result = shell.json("simulate", "run.toml", "--nodes", 1, "--dir", "run")
    assert (result["head"], result["digest"]) == alone(text)
    assert {node["digest"] for node in result["nodes"]} == {result["digest"]}
    assert by_name(result)["node-1"]["state"] == "trusted"
    shell.run("export", "run", "-o", "model.seeds")
    parameters = seedswarm.load(shell.folder / "model.seeds")
    assert hashlib.sha256(parameters.tobytes()).hexdigest() == result["digest"]
    assert result["loss"] < 1e-2


def test_the_head_survives_late_joiners_and_kill_9(shell):
    text = run_text(None, objective=SLOW)
    shell.write("run.toml", text)
    server = shell.serve()
    (invite,) = shell.invites(server)
    assert shell.run("invite", "run") == invite + "\n"
    nodes = {name: shell.join(invite, name) for name in ("a", "b", "c")}
    wait_for(lambda: all(shell.node(name).get("state") == "trusted" for name in nodes))

    workers = nodes["a"].descendants()
    nodes["a"].kill()
    shell.wait_generations(5)
    children = server.descendants()
    server.kill()
    wait_for(lambda: gone(workers + children), 20)

    server = shell.serve()
    nodes |= {"a": shell.join(invite, "a"), "late": shell.join(invite, "late", "--workers", 2)}
    wait_for(lambda: all(f" {name} joined" in server.err for name in nodes))
    shell.wait_generations(5)
    server.kill()

    # A stop may be added or raised.
    text = run_text(shell.status()["generation"] + 10, objective=SLOW)
    shell.write("run.toml", text)
    server = shell.serve("--wait-for", 4)
    head, digest = alone(text)
    assert head in server.succeed()
    for node in nodes.values():
        assert digest in node.succeed()
    status = shell.json("status", "run")
    assert (status["head"], status["state"]) == (head, "finished")
    assert {name: node["digest"] for name, node in by_name(status).items()} == dict.fromkeys(
        ["anchor", *nodes], digest
    )

    # With the coordinator gone, a member's folder holds all of it too.
    shell.run("export", "run", "-o", "x.npy")
    shell.run("export", "late", "-o", "x.safetensors")
    exported = (
        np.load(shell.folder / "x.npy"),
        safetensors.numpy.load_file(shell.folder / "x.safetensors")["parameters"],
    )
    assert [hashlib.sha256(x.tobytes()).hexdigest() for x in exported] == [digest] * 2
    assert digest in shell.run("verify", "a")
    # On Windows, a file has the permissions of its folder.
    for key in ("run/run.key", "a/node.key") if os.name == "posix" else ():
        assert stat.S_IMODE((shell.folder / key).stat().st_mode) == 0o600
    assert invite not in server.err + nodes["b"].err + nodes["b"].out + str(status)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.slow
def test_signals_stop_cleanly_and_leave_no_child(shell, number):
    shell.write("run.toml", run_text(None, objective="dimensions = 4, wait = 600"))
    server = shell.serve()
    node = shell.join(shell.invites(server)[0], "a")
    wait_for(lambda: "a joined" in server.err)
    for command in (node, server):
        children = command.descendants()
        assert children
        command.signal_all(number) if number == signal.SIGINT else command.process.send_signal(number)
        assert command.wait(15) == 128 + number
        assert gone(children)
        assert "Traceback" not in command.err
        assert " stopped; " in command.err.splitlines()[-1]
    assert "a left" in server.err
    assert shell.status()["state"] == "stopped"


@pytest.mark.slow
def test_simulate_stops_cleanly(shell):
    shell.write("run.toml", run_text(10**6, objective=SLOW))
    command = shell.start("simulate", "run.toml", "--nodes", 1, "--dir", "run")
    shell.wait_generations(2)
    children, workers = command.descendants(), command.workers()
    command.signal_all(signal.SIGINT)
    assert command.wait(15) == 130
    assert len(workers) == 4
    assert gone(children)
    assert "Traceback" not in command.err


OWN = """
import numpy as np

class Own:
    local = ("data",)

    def __init__(self, data, size):
        self.target, self.size = np.load(data), size

    def initial(self, seed):
        return np.full(self.size, float(__import__("os").environ.get("START", 0)), np.float32)

    def loss(self, params, sample):
        print("what an objective prints does no harm", end="\\r")
        params -= self.target
        return float(params @ params)
"""


@pytest.mark.slow
def test_no_anchor_and_an_objective_of_the_owners(shell):
    text = run_text(6, objective='use = "own.py:Own", data = "secret-place.npy", size = 3')
    # The coordinator has neither the code nor the data.
    shell.write("run.toml", text)
    shell.write("theirs/own.py", OWN)
    shell.write("theirs/windows.py", "\ufeff" + OWN.replace("\n", "\r\n"))
    shell.write("theirs/edited.py", OWN.replace("params @ params", "params @ params + 1"))
    np.save(shell.folder / "theirs/secret-place.npy", np.ones(3, np.float32))
    np.save(shell.folder / "theirs/other.npy", np.zeros(3, np.float32))
    own, data = ("--objective", "theirs/own.py:Own"), ("--set", "data=theirs/secret-place.npy")

    server = shell.serve(
        "--no-anchor", "--wait-for", 2, "--advertise", shell.address.replace("127.0.0.1", "localhost")
    )
    volunteer, anchor = shell.invites(server)
    early = shell.join(volunteer, "early")
    wait_for(lambda: "waits for its first anchor" in early.err)
    first = shell.join(anchor, "first", *own, *data)
    assert "add --objective own.py:Own" in refusal(early)

    for name, words, env, cause in [
        ("bare", own, {}, "add --set data=PATH"),
        (
            "code",
            ("--objective", "theirs/edited.py:Own", *data),
            {},
            "differs from the run in the objective's code (edited.py);",
        ),
        (
            "data",
            (*own, "--set", "data=theirs/other.npy"),
            {},
            "differs from the run in the content of `data` (other.npy);",
        ),
        ("start", (*own, *data), {"START": "1"}, "differs from the run in the starting vector;"),
    ]:
        assert cause in refusal(shell.join(volunteer, name, *words, **env))
        assert f"{name} left: this " in wait_for(
            lambda name=name: f"{name} left" in server.err and server.err
        )

    last = shell.join(volunteer, "last", "--objective", "theirs/windows.py:Own", *data)
    head, digest = alone(text, shell.folder / "theirs")
    assert head in server.succeed()
    assert digest in first.succeed()
    assert digest in last.succeed()
    assert shell.node("last")["state"] != "anchor"
    shell.run("export", "run", "-o", "m.seeds")
    assert b"secret-place" not in (shell.folder / "m.seeds").read_bytes()
    assert "--objective" in refusal(shell.start("export", "m.seeds", "-o", "m.npy"))
    assert shell.json("evaluate", "m.seeds", *own, *data)["digest"] == digest
    # A node's folder remembers what was named.
    assert shell.json("evaluate", "last")["digest"] == digest


FRAGILE = """
import os, time
import numpy as np

class Fragile:
    def __init__(self, fault):
        self.fault = fault

    def initial(self, seed):
        return np.ones(4)

    def loss(self, params, sample):
        if self.fault == "always":
            raise KeyError("no such sensor")
        for mark, fault in [("crashed", lambda: os._exit(3)), ("hung", lambda: time.sleep(600))]:
            mark = os.path.join(os.path.dirname(__file__), mark)
            if self.fault == "fatal" and not os.path.exists(mark):
                open(mark, "w").close()
                fault()
        if sample % 7 == 0:
            return [float("nan"), float("inf"), -float("inf"), None][sample % 4]
        return 1 / (sample % 11) * 0 + float(params @ params)
"""


def test_an_objective_that_always_fails_stops_the_run(shell):
    shell.write("fragile.py", FRAGILE)
    shell.write("run.toml", run_text(objective='use = "fragile.py:Fragile", fault = "always"'))
    line = refusal(shell.start("simulate", "run.toml", "--nodes", 1, "--dir", "run"))
    assert "every evaluation failed" in line
    assert "KeyError: 'no such sensor' (fragile.py, line 14)" in line
    assert (shell.status()["state"], shell.status()["generation"]) == ("failed", 0)


@pytest.mark.slow
def test_crashes_hangs_and_bad_losses_cost_only_their_probes(shell):
    shell.write("fragile.py", FRAGILE)
    objective = 'use = "fragile.py:Fragile", fault = "fatal"'
    text = run_text(12, "population = 8", objective, "timeout = 2")
    shell.write("run.toml", text)
    command = shell.start("simulate", "run.toml", "--nodes", 0, "--dir", "run")
    assert alone(text.replace("fatal", "none"), shell.folder)[1] in command.succeed()
    assert "anchor: Timeout" in command.err
    assert "a worker crashed or passed the time-out of 2 s (exit status 3)" in command.err
    shell.run("export", "run", "-o", "x.npy")
    assert np.abs(np.load(shell.folder / "x.npy")).max() < 1


@pytest.mark.slow
def test_a_full_disk_holds_the_run_up_and_loses_nothing(shell):
    text = run_text(150, objective=SLOW)
    shell.write("run.toml", text)
    server = shell.serve()
    shell.wait_generations(3)
    process = psutil.Process(server.process.pid)
    # Writes beyond this offset fail, as on a full disk. The log is shorter.
    process.rlimit(psutil.RLIMIT_FSIZE, (4000, psutil.RLIM_INFINITY))
    wait_for(lambda: "the run waits until it can" in server.err)
    assert shell.status()["generation"] < 150
    process.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    assert alone(text)[0] in server.succeed()


@pytest.mark.slow
def test_a_subspace_joiner_takes_the_totals_and_no_history(shell):
    shell.write("run.toml", run_text(300, 'use = "subspace", dimensions = 4', "dimensions = 100"))
    shell.serve().succeed()
    text = run_text(305, 'use = "subspace", dimensions = 4', "dimensions = 100")
    shell.write("run.toml", text)
    server = shell.serve("--wait-for", 1)
    assert alone(text)[1] in shell.join(shell.invites(server)[0], "late").succeed()
    assert "holds generations 300 to 305" in refusal(
        shell.start("export", "late", "--at", 5, "-o", "m.seeds")
    )
    server.succeed()
    shell.run("export", "late", "-o", "theirs.seeds")
    shell.run("export", "run", "-o", "ours.seeds")
    assert (shell.folder / "theirs.seeds").read_bytes() == (shell.folder / "ours.seeds").read_bytes()


@pytest.mark.slow
def test_join_without_a_folder_keeps_its_identity(shell):
    shell.write("run.toml", run_text(None, objective=SLOW))
    server = shell.serve()
    for times in (1, 2):
        node = shell.start("join", shell.invites(server)[0], "--workers", 1, "--name", "mine")
        wait_for(lambda times=times: server.err.count("mine joined") == times)
        os.kill(node.process.pid, signal.SIGTERM)
        node.wait()
    assert len(shell.status()["nodes"]) == 2
    assert len(list((shell.folder / "home/seedswarm").glob("*/node.key"))) == 1
