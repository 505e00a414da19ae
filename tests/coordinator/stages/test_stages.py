"""`serve --amend`, `fork` and `restore` as an owner runs them, with real nodes."""

import re
import shlex
import shutil
import signal

import numpy as np
import pytest

from benchmarks.shared.commands import free_address, wait_for
from seedswarm.core.arithmetic.space import digest
from seedswarm.runs.building import build
from seedswarm.storage.store import Store
from support import ROOT, customised, refusal
from support.replayer import replay_file
from support.sandboxes import AS_NEEDED
from support.staging import BOWL, Run, text

# It leaves a test the time to interfere.
SLOW_BOWL = BOWL.replace("return float(", '__import__("time").sleep(0.003)\n        return float(')
NAMED = "--objective", "bowl.py:Bowl"
# The coordinator kills itself at the first statement with this text, after it has written an amendment.
CRASH = """
import os, signal, sqlite3

connect, seen = sqlite3.connect, []

def trace(statement):
    if "INSERT INTO records" in statement:
        seen.append(statement)
    elif seen and {statement!r} in statement:
        os.kill(os.getpid(), signal.SIGKILL)

def traced(*arguments, **keys):
    db = connect(*arguments, **keys)
    db.set_trace_callback(trace)
    return db

sqlite3.connect = traced
"""


def stop(server):
    server.process.terminate()
    assert server.wait() == 143, server.err


def see_at_work(shell, *names, folder="run"):
    """Wait until each of these nodes has answers committed that it had not before."""

    def counts():
        return {node["name"]: node["evaluations"] for node in shell.status(folder)["nodes"]}

    before = counts()
    wait_for(lambda: all(counts().get(name, 0) > before.get(name, 0) for name in names), 240)


def verified(shell, source, *words):
    out = shell.run("verify", source, *words)
    assert re.search(r"the replay matches [1-9]", out), out
    return re.search(r"digest +(\w{64})", out)[1]


def end_alike(shell, folder, *commands):
    """Wait for commands, which must all end on the digest that a replay of the folder gives."""
    outputs, found = [command.succeed(300) for command in commands], verified(shell, folder)
    assert all(found in out for out in outputs)
    return found


def next_step(shell, out, *more):
    """Start the command that another has printed."""
    (line,) = re.findall(r"^  seedswarm (.*)", out, re.MULTILINE)
    return shell.start(*shlex.split(line), "--listen", shell.address, "--no-page", *more)


def until(shell, more):
    return f"stop.generations = {shell.status()['generation'] + more}"


def test_serve_lists_every_change_and_the_flag_takes_them(shell):
    run = Run(shell.folder)
    run.write("data.txt", "1")
    run.found(objective='data = "data.txt"').train(3)
    run.write("data.txt", "1 2")
    run.write("bowl.py", BOWL.replace("** 2", "** 4"))
    (shell.folder / "run.toml").unlink()
    run.write("copy.toml", text("momentum = 0.5", 'data = "data.txt"', "timeout = 60\nstop.generations = 6"))
    before, words = run.dump(), ("serve", "copy.toml", "--dir", "run", "--listen", shell.address, "--no-page")
    changes = (
        "timeout was not set and is now 60; strategy.momentum was 0.9 and is now 0.5; "
        "the objective's code (bowl.py) changed; the content of `data` (data.txt) changed"
    )
    assert f"last served: {changes}. Add --amend" in refusal(shell.start(*words))
    assert run.dump() == before
    server = shell.start(*words, "--amend")
    assert re.search(rf"stage 2 +from 4: {re.escape(changes)}", server.succeed())
    assert "seedswarm pack" in server.err
    assert run.by_the_page() in server.out
    run.write("data.txt", "3")
    assert "last served: the content of `data` (data.txt) changed. Add" in refusal(shell.start(*words))


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_five_stages(shell):
    settings = {"strategy": 'population = "auto"', "objective": 'data = "data.txt"\nbox = [-1, 1]'}

    def edit(**changes):
        settings.update(changes)
        shell.write("run.toml", text(**settings))

    def amend(*workers):
        server = shell.serve("--amend")
        assert shell.invites(server) == [invite]
        see_at_work(shell, *workers)
        see_at_work(shell, "member", folder="relay")
        shell.wait_generations(3)
        return server

    def rejoin():
        shell.run("pack", "run.toml", "-o", "new.kit")
        return shell.join(invite, "away", "--kit", "new.kit", *AS_NEEDED, "--yes")

    shell.write("bowl.py", SLOW_BOWL)
    shell.write("data.txt", "0.5")
    edit(top="generation_seconds = 0.2")
    server, own = shell.serve(), (*NAMED, "--set", "data=data.txt")
    (invite,) = shell.invites(server)
    shell.run("pack", "run.toml", "-o", "first.kit")
    nodes = {
        "stays": shell.join(invite, "stays", *own, "--share", free_address()),
        "relay": shell.join(invite, "relay", *own, "--relay", free_address()),
        "away": shell.join(invite, "away", "--kit", "first.kit", *AS_NEEDED, "--yes"),
    }
    nodes["member"] = shell.join(shell.invites(nodes["relay"])[0], "member", *own)
    see_at_work(shell, "stays", "relay", "away")
    stop(server)

    edit(strategy='population = "auto"\nlearning_rate = 0.01')
    server = amend("stays", "relay", "away")
    nodes["away"].kill()
    stop(server)

    edit(strategy='use = "subspace"\npopulation = 64\ndimensions = 32\nunit = 1')
    stop(amend("stays", "relay"))

    shell.write("bowl.py", SLOW_BOWL.replace("** 2", "** 2 * 3"))
    server = amend("stays", "relay")
    assert "kit is not this run's, in the objective's code (bowl.py)" in refusal(
        shell.join(invite, "away", "--kit", "first.kit", *AS_NEEDED)
    )
    assert "the objective's code (bowl.py)" in refusal(shell.start("join", "--dir", "away"))
    shell.run("pack", "run.toml", "-o", "new.kit")
    assert "the kit was not run" in refusal(shell.join(invite, "away", "--kit", "new.kit", *AS_NEEDED))
    nodes["away"] = rejoin()
    see_at_work(shell, "away")
    stop(server)

    shell.write("data.txt", "0.5 0.9")
    before = Run(shell.folder).dump()
    assert (
        shell.serve("--amend", **customised(shell, CRASH.format(statement="COMMIT"))).wait()
        == -signal.SIGKILL
    )
    assert Run(shell.folder).dump() == before
    server = amend("stays", "relay")
    assert re.search(r"was amended .* the content of `data` \(data.txt\)", refusal(nodes["away"]))
    nodes["away"] = rejoin()
    see_at_work(shell, "away")
    stop(server)

    edit(objective='data = "data.txt"\nbox = [0.1, 0.6]')
    crash = customised(shell, CRASH.format(statement="SELECT total(evaluations)"))
    assert shell.serve("--amend", **crash).wait() == -signal.SIGKILL
    server = amend("stays", "relay", "away")
    assert "nothing has changed" in server.err
    wait_for(lambda: "stays shares the history" in server.err)
    nodes["late"] = shell.join(invite, "late", *own)
    see_at_work(shell, "late")
    assert "peers brought this node from generation 0" in nodes["late"].err
    stop(server)

    edit(top=f"generation_seconds = 0.2\n{until(shell, 60)}")
    final, status = end_alike(shell, "run", shell.serve("--wait-for", 4), *nodes.values()), shell.status()
    assert {verified(shell, name) for name in nodes} == {final}
    assert sorted(node["name"] for node in status["nodes"]) == ["anchor", "away", "late", "relay", "stays"]
    firsts = [stage["generation"] for stage in status["stages"]]
    assert [stage["changes"].split()[:3] for stage in status["stages"]] == [
        ["strategy.learning_rate", "was", "0.02"],
        ["strategy.use", "was", '"gradient"'],
        ["the", "objective's", "code"],
        ["the", "content", "of"],
        ["objective.box", "was", "[-1,"],
    ]

    for at in (*(first + 1 for first in firsts), firsts[-1] - 1, status["generation"]):
        shell.run("export", "run", "--at", at, "-o", "at.seeds")
        shell.run("export", "late", "--at", at, "-o", "at.npy")
        model = (shell.folder / "at.seeds").read_bytes()
        found, _ = replay_file(model, [0.0] * 4, lower=[0.1] * 4, upper=[0.6] * 4)
        assert found == digest(np.load(shell.folder / "at.npy"))
    assert found == final == verified(shell, "at.seeds", *own)
    assert np.load(shell.folder / "at.npy") == pytest.approx([0.6] * 4, abs=0.02)

    edit(top=f"stop.generations = {firsts[1] + 6}")
    forked = shell.run("fork", "run", "--at", firsts[1] + 2, "--dir", "fork")
    assert "data.txt" in forked
    end_alike(shell, "fork", next_step(shell, forked))

    edit(top=f"generation_seconds = 0.2\n{until(shell, 5)}")
    shutil.move(shell.folder / "run", shell.folder / "lost")
    (shell.folder / "run").mkdir()
    shutil.copy(shell.folder / "lost/run.key", shell.folder / "run")
    restored = shell.run(
        "restore", "run.toml", "--dir", "run", "--from", "away", "--listen", shell.address, "--wait", "1s"
    )
    assert f"restored to generation {status['generation']:,}" in restored
    end_alike(shell, "run", next_step(shell, restored, "--wait-for", 1), shell.start("join", "--dir", "late"))


@pytest.mark.slow
def test_a_released_folder_is_amended_and_its_member_follows(shell):
    shutil.unpack_archive(ROOT / "tests/released/0.1.0-folders.zip", shell.folder)
    released = (shell.folder / "run.toml").read_text()
    before = Run(shell.folder).dump()
    shell.write("run.toml", released.replace("40", "41"))
    assert "start = " in refusal(shell.serve("--amend"))
    assert "--amend would be refused" in refusal(shell.serve())
    assert Run(shell.folder).dump() == before

    shell.write("run.toml", released + 'strategy.use = "vote"')
    server = shell.serve("--amend")
    assert "reached 70 generations" in server.succeed() and "change [stop]" in server.err
    shell.write("run.toml", released.replace("70", "80") + 'strategy.use = "cma"')
    server = shell.serve("--amend", "--wait-for", 1)
    node = shell.join(shell.invites(server)[0], "node")
    end_alike(shell, "run", server, node)
    assert "node joined (trusted)" in server.err
    assert [stage["generation"] for stage in shell.status("node")["stages"]] == [71, 72]


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_an_anchor_elsewhere_builds_the_objective(shell):
    shell.write("theirs/bowl.py", SLOW_BOWL)
    shell.write("run.toml", text())
    server, theirs = shell.serve("--no-anchor"), ("--objective", "theirs/bowl.py:Bowl")
    public, secret = shell.invites(server)
    anchor, volunteer = shell.join(secret, "far", *theirs), shell.join(public, "near", *theirs)
    see_at_work(shell, "far", "near")
    # The fork below is from before the amendment.
    shell.wait_generations(3)
    stop(server)

    shell.write("theirs/bowl.py", SLOW_BOWL.replace("** 2", "** 4"))
    shell.write("run.toml", text('use = "cma"', "box = [0, 0.2]", until(shell, 20)))
    assert "Add --amend" in refusal(shell.serve("--no-anchor"))
    server = shell.serve("--no-anchor", "--amend", "--wait-for", 2)
    end_alike(shell, "far", server, anchor, volunteer)
    assert "the objective's code" in shell.status()["stages"][0]["changes"]

    # A fork has no anchor yet, and this one is from before the amendment.
    shell.write("run.toml", text('use = "cma"', "box = [0, 0.2]", "stop.generations = 6"))
    server = next_step(shell, shell.run("fork", "run", "--at", 2, "--dir", "fork"))
    wait_for(lambda: "seedswarm invite fork --anchor" in server.err)
    anchor = shell.join(shell.run("invite", "fork", "--anchor").strip(), "next", *theirs)
    end_alike(shell, "next", server, anchor)
    assert [stage["generation"] for stage in shell.status("fork")["stages"]] == [3]


@pytest.mark.slow
def test_a_node_that_began_from_totals_follows_an_amendment_and_later_ones_take_the_history(shell):
    run, first = Run(shell.folder), 'use = "subspace"\ndimensions = 4'
    run.found(first).train(200)
    run.read(first, top="stop.generations = 205")
    server = shell.serve("--wait-for", 1)
    end_alike(shell, "early", server, shell.join(invite := shell.invites(server)[0], "early", *NAMED))
    run.amend('use = "snake"', "box = [0, 0.3]")
    run.train(100)
    run.read(first, "box = [0, 0.4]", until(shell, 10))
    nodes = [shell.join(invite, name, *NAMED) for name in ("early", "late")]
    final = end_alike(shell, "early", shell.serve("--amend", "--wait-for", 2), *nodes)
    with Store.existing(shell.folder / "early") as early, Store.existing(shell.folder / "late") as late:
        assert (early.checkpoint().generation, late.checkpoint()) == (200, None)
    shell.run("export", "early", "-o", "early.seeds")
    assert verified(shell, "early.seeds", *NAMED) == final


MODULE = """
import torch
from seedswarm.pytorch import TorchObjective

class Bowl(TorchObjective):
    def __init__(self):
        super().__init__(lambda: torch.nn.Linear(4, 3), lambda model, sample: model(torch.ones(4)).square().sum())
"""


@pytest.mark.slow
@pytest.mark.timeout(600)
def test_a_worker_with_its_own_parameters_replays_every_stage(shell):
    run = Run(shell.folder)
    run.write("bowl.py", MODULE)
    run.found().train(3)
    for strategy in ('use = "cma"', 'noise = "rank-one"', 'use = "snake"'):
        run.amend(strategy)
        before = run.train(3)
    run.read('use = "subspace"', top=until(shell, 4))
    end_alike(shell, "run", shell.serve("--amend", SEEDSWARM_DEVICE="cpu"))
    problem = build(run.model().stage.contents, run.read().local)
    measured = run.stored(lambda store: list(store.entries())[-3].record.loss)
    assert measured == pytest.approx(problem.objective.loss(before, 0))


@pytest.mark.slow
def test_a_node_takes_up_no_other_plug_in_by_itself(shell):
    shell.write("site/bowl.py", BOWL)
    shell.write("site/bowls-1.dist-info/METADATA", "Name: bowls\nVersion: 1\n")
    shell.write("site/bowls-1.dist-info/entry_points.txt", "[seedswarm.objectives]\nbowl = bowl:Bowl\n")
    shell.env |= customised(shell, "")
    shell.write("run.toml", text(objective='use = "sphere"\ndimensions = 4\ndtype = "float32"\nwait = 0.002'))
    server = shell.serve()
    node = shell.join(shell.invites(server)[0], "node")
    see_at_work(shell, "node")
    stop(server)
    shell.write("run.toml", text(objective='use = "bowl"', top=until(shell, 10)))
    server = shell.serve("--amend", "--wait-for", 2)
    assert "amended to use the plug-in `bowl`" in refusal(node)
    nodes = shell.start("join", "--dir", "node"), shell.join(shell.invites(server)[0], "other")
    end_alike(shell, "run", server, *nodes)
