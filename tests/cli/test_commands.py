"""Bad input to the commands, and the commands that work on a finished run."""

import shutil
import socket
import sqlite3
import sys
from contextlib import closing

import pytest

from benchmarks.shared.commands import Shell, wait_for
from seedswarm.core.wire.invites import Invite
from support import alone, refusal, run_text

TEXT = run_text(70)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with Shell(tmp_path_factory.mktemp("finished")) as shell:
        shell.write("run.toml", TEXT)
        shell.serve().succeed()
    return shell.folder


@pytest.fixture
def done(shell, finished):
    shutil.copytree(finished / "run", shell.folder / "run")
    shutil.copytree(finished / "home", shell.folder / "home")
    shell.write("run.toml", TEXT)
    return shell


def database(shell):
    with closing(sqlite3.connect(shell.folder / "run/chain.db")) as db:
        return list(db.iterdump())


def tamper(shell, statement):
    with closing(sqlite3.connect(shell.folder / "run/chain.db")) as db, db:
        db.execute(statement)


def only_line(command):
    line = refusal(command)
    assert command.err == line + "\n"
    return line


def test_a_bad_run_file_writes_nothing(shell):
    assert "cannot read run.toml" in only_line(shell.serve())
    shell.write("run.toml", run_text(strategy="popluation = 16"))
    assert (
        only_line(shell.serve())
        == "error: run.toml: strategy.popluation is not a known key (did you mean population?)"
    )
    assert not (shell.folder / "run").exists()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (run_text(objective='use = "gym", env = "CartPool-v1"'), "CartPool-v1"),
        (run_text(strategy='probes = "backprop"'), "needs an objective with a `gradient` method"),
    ],
)
@pytest.mark.slow
def test_a_bad_objective_is_one_line_and_the_folder_stays_usable(shell, text, cause):
    shell.write("run.toml", text)
    server = shell.serve()
    assert cause in only_line(server)
    assert not server.out
    shell.write("run.toml", run_text(1))
    shell.serve().succeed()


def test_a_busy_port_is_refused(shell):
    shell.write("run.toml", TEXT)
    with closing(socket.create_server(("127.0.0.1", int(shell.address.split(":")[1])))):
        assert f"cannot listen on {shell.address}: address already in use" in only_line(shell.serve())
    assert not (shell.folder / "run").exists()


@pytest.mark.slow
def test_a_folder_in_use_a_shared_port_and_wrong_invites_are_refused(done):
    server = done.serve("--no-anchor")
    server.succeed()
    done.write("run.toml", run_text(1000))
    server = done.serve("--no-anchor")
    invite = Invite.decode(done.invites(server)[0])
    assert "run is in use by another seedswarm" in only_line(done.start("serve", "run.toml", "--dir", "run"))
    assert "already in use" in only_line(
        done.start("serve", "run.toml", "--dir", "other", "--listen", done.address)
    )
    for text, cause in [
        ("hello", "is not an invite"),
        (invite.encode()[:-3], "damaged or cut short"),
        (Invite(invite.addresses, bytes(32), invite.secret).encode(), "is not this invite's run"),
        (Invite(invite.addresses, invite.run, bytes(16)).encode(), "the invite is not one of this run's"),
    ]:
        assert cause in only_line(done.join(text, "node"))
    assert "holds other files and no node.key" in only_line(done.join(invite.encode(), "run"))
    node = done.join(invite.encode(), "node")
    wait_for(lambda: "joined" in node.err)
    assert "node is in use" in only_line(done.join(invite.encode(), "node"))
    assert server.process.poll() is None


def test_a_folder_of_other_files_is_left_alone(shell):
    shell.write("run.toml", TEXT)
    shell.write("run/thesis.txt", "precious")
    assert "holds other files" in only_line(shell.serve())
    assert [path.name for path in (shell.folder / "run").iterdir()] == ["thesis.txt"]


def test_raising_the_stop_continues_and_other_edits_are_refused(done):
    before = database(done)
    done.write("run.toml", TEXT.replace("population = 16", "population = 18"))
    assert "strategy.population was 16 and is now 18" in only_line(done.serve())
    assert database(done) == before
    done.write("run.toml", "# Comments do not count.\n" + run_text(80))
    assert alone(run_text(80))[0] in done.serve().succeed()


@pytest.mark.slow
def test_a_loss_stop_ends_on_the_parameters_that_met_it(shell):
    shell.write("run.toml", run_text(None, objective="dimensions = 5", top="[stop]\nloss = 1e-3"))
    shell.serve().succeed()
    status = shell.json("status", "run")
    assert status["loss"] <= 1e-3
    assert shell.json("evaluate", "run")["loss"] == pytest.approx(status["loss"], rel=1e-9)
    assert shell.json("evaluate", "run", "--best")["loss"] <= status["loss"]
    shell.serve().succeed()
    assert shell.status()["head"] == status["head"]


@pytest.mark.slow
def test_export_at_a_generation_or_the_best(done):
    # The loss is noisy, so the best is the latest.
    for words, generation in [(("--at", 9), 9), (("--best",), 70)]:
        done.run("export", "run", *words, "-o", "m.seeds")
        assert done.json("evaluate", "m.seeds")["digest"] == alone(run_text(generation))[1]
    assert "holds generations 0 to 70, not 71" in only_line(
        done.start("export", "run", "--at", 71, "-o", "m.npy")
    )
    assert "end its name in" in only_line(done.start("export", "run", "-o", "m.txt"))
    assert "cannot write" in only_line(done.start("export", "run", "-o", "nowhere/m.seeds"))


def test_verify_replays_a_folder_and_a_model(done):
    assert "matches 2 recorded digests" in done.run("verify", "run")
    done.run("export", "run", "-o", "m.seeds")
    assert alone(TEXT)[1] in done.run("verify", "m.seeds")
    (done.folder / "m.seeds").write_bytes((done.folder / "m.seeds").read_bytes()[:-40])
    assert "damaged or cut short" in only_line(done.start("verify", "m.seeds"))


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("UPDATE records SET loss = 1 WHERE generation = 5", "damaged at generation 5"),
        ("DELETE FROM records WHERE generation = 7", "damaged at generation 7"),
        ("UPDATE records SET signature = zeroblob(64) WHERE generation = 70", "not signed by the run's key"),
        (
            "UPDATE digests SET digest = 'abc' WHERE generation = 64",
            "differs from the swarm's parameters at generation 64",
        ),
        ("PRAGMA user_version = 4", "has format 4"),
    ],
)
def test_verify_finds_damage(done, statement, cause):
    tamper(done, statement)
    assert cause in only_line(done.start("verify", "run"))


def test_a_damaged_chain_is_not_served(done):
    tamper(done, "UPDATE records SET step = zeroblob(14) WHERE generation = 5")
    assert "damaged at generation 5" in only_line(done.serve())


def test_a_fork_leaves_later_steps_behind(done):
    done.run("fork", "run", "--at", 30, "--dir", "same")
    assert done.status("same")["head"] == alone(run_text(30))[0]
    assert alone(TEXT)[0] in done.run("serve", "run.toml", "--dir", "same", "--listen", done.address)
    assert "already holds a run" in only_line(done.start("fork", "run", "--at", 30, "--dir", "same"))


@pytest.mark.slow
def test_a_fork_goes_on_with_other_settings_from_the_same_parameters(done):
    done.write("new.toml", run_text(40, "population = 8"))
    done.run("fork", "run", "--at", 30, "--dir", "new", "--run", "new.toml")
    done.run("serve", "new.toml", "--dir", "new", "--listen", done.address)
    assert done.status("new")["generation"] == 40
    assert done.json("evaluate", "new", "--at", 30)["digest"] == alone(run_text(30))[1]
    done.write("new.toml", run_text(40, objective="dimensions = 41"))
    assert "40 float64 parameters" in only_line(
        done.start("fork", "run", "--at", 30, "--dir", "x", "--run", "new.toml")
    )
    assert not (done.folder / "x").exists()


@pytest.mark.slow
def test_init_writes_files_that_run_as_they_are(shell):
    assert "seedswarm simulate 'my run/run.toml'" in shell.run("init", "my run")
    result = shell.json("simulate", "my run/run.toml", "--nodes", 1)
    assert result["report"]["worst error"] < 0.05
    assert "already exists" in only_line(shell.start("init", "my run"))


def test_a_name_that_the_terminal_cannot_show_is_escaped(shell):
    shell.write("run.toml", run_text(1).replace('"run"', '"Zoë"'))
    assert "Zo\\xeb" in shell.start("simulate", "run.toml", "--virtual", PYTHONIOENCODING="ascii").succeed()


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's full device")
def test_a_full_standard_output_is_one_line(done):
    command = done.start("history", "run", prefix=("sh", "-c", '"$@" >/dev/full', "sh"))
    assert command.wait()
    assert "error: [Errno 28] No space left on device" in command.err and "Traceback" not in command.err
