"""What `join` does for the person whose machine it is."""

import asyncio
import re
import secrets
from dataclasses import asdict

import psutil
import pytest
from click.testing import CliRunner

from benchmarks.shared.commands import free_address, wait_for
from seedswarm.core.wire.invites import Invite
from seedswarm.network import tls
from seedswarm.storage.keys import Key
from seedswarm_cli.join_run import JoinedRun, Options
from seedswarm_cli.main import app
from seedswarm_cli.output import terminal
from seedswarm_node.folder import NodeFolder
from support import alone, customised, refusal, run_text

ENDLESS = run_text(None, objective="dimensions = 40, wait = 0.002")
# The battery is the one part that a test cannot have for real.
BATTERY = """
import os
from seedswarm_node import power
power.on_battery = lambda: os.path.exists("unplugged")
"""


@pytest.mark.slow
def test_a_volunteer_is_told_the_cost_pauses_on_battery_and_resumes_with_a_bare_join(shell):
    assert "no run to resume" in refusal(shell.start("join"))
    shell.write("run.toml", ENDLESS)
    (invite,) = shell.invites(shell.serve())
    node = shell.start(
        "join", invite, "--name", "laptop", NUMBA_NUM_THREADS="2", **customised(shell, BATTERY)
    )
    wait_for(lambda: shell.node("laptop").get("evaluations"))
    assert re.search(
        r"Working for run \(sphere, 40 parameters\) on 1 of 2 cores .* [\d.]+ MB of memory", node.err
    )
    (worker,) = node.workers()
    assert worker.nice() == 19

    shell.write("unplugged", "")
    wait_for(lambda: "pausing" in node.err and not shell.node("laptop")["online"])
    assert not psutil.pid_exists(worker.pid)
    (shell.folder / "unplugged").unlink()
    wait_for(lambda: shell.node("laptop")["online"] and node.err.count("joined") == 2)
    node.process.terminate()
    assert node.wait() == 143
    assert re.search(r"This node made [1-9][\d,]* evaluations in", node.out)

    before = shell.node("laptop")["evaluations"]
    again = shell.start("join", "--for", "8s")
    assert "Thank you" in again.succeed() and "the time is up" in again.err
    assert [node["name"] for node in shell.status()["nodes"]] == ["anchor", "laptop"]
    assert shell.node("laptop")["evaluations"] > before
    kept = b"".join(path.read_bytes() for path in (shell.folder / "home").rglob("*") if path.is_file())
    assert invite.encode() not in kept


def serve(shell, name, text):
    shell.write(f"{name}.toml", text)
    words = "--dir", name, "--listen", shell.address, "--no-page", "--wait-for", 1
    return shell.start("serve", f"{name}.toml", *words)


@pytest.mark.slow
def test_stay_goes_on_to_the_same_owners_next_run(shell):
    first = serve(shell, "first", run_text(3))
    node = shell.join(shell.invites(first)[0], "desk", "--stay")
    first.succeed()
    wait_for(lambda: "waiting for the owner's next run" in node.err)
    text = run_text(4, objective="dimensions = 50")
    serve(shell, "second", text).succeed()
    wait_for(lambda: alone(text)[1] in node.out)
    assert {member["name"] for member in shell.status("second")["nodes"]} == {"anchor", "desk"}
    assert node.process.poll() is None


@pytest.mark.slow
def test_a_lab_stays_behind_its_relay_when_the_owner_replaces_a_run(shell):
    first = serve(shell, "first", ENDLESS)
    relay = shell.join(shell.invites(first)[0], "relay", "--stay", "--relay", free_address())
    desk = shell.join(shell.invites(relay)[0], "desk", "--stay")
    wait_for(lambda: "desk is now trusted" in relay.err)
    first.process.terminate()
    first.wait()
    serve(shell, "second", ENDLESS.replace("40", "50"))
    wait_for(lambda: "50 parameters" in desk.err and relay.err.count("desk is now trusted") == 2)
    assert {member["name"] for member in shell.status("second")["nodes"]} == {"anchor", "relay"}


@pytest.mark.parametrize(("same_owner", "objective"), [(True, "gym"), (True, "sphere"), (False, "gym")])
def test_only_the_same_owner_and_objective_continue_a_series(same_owner, objective):
    owner, stranger, run = (Key(secrets.token_bytes(32)) for _ in range(3))
    series = (owner if same_owner else stranger).series(objective)
    certificate = tls.Identity.create(run, series, run.public).certificate
    assert tls.vouched(certificate, run.public)
    expected = run.public if same_owner and objective == "gym" else None
    assert tls.run_in_series(certificate, owner.series("gym").public) == expected


def test_a_bare_join_turns_stored_options_off(tmp_path, monkeypatch):
    stored = Options(workers=2, share="127.0.0.1:1", share_rate=5.0, stay=True, on_battery=True)
    invite = Invite(("127.0.0.1:1",), bytes(32), bytes(16))
    with NodeFolder.claim(tmp_path, invite.run) as folder:
        folder.store.set_notes(
            role="node", run=invite.run.hex(), invite=invite.encode(), options=asdict(stored)
        )
    used = []

    async def work(self):
        used.append(self.options)

    monkeypatch.setattr(JoinedRun, "work", work)
    monkeypatch.setattr(terminal, "run", lambda work, farewell: asyncio.run(work))
    for words in (
        ["--no-stay", "--no-share"],
        ["--workers", "3"],
        [f"--no-{n.replace('_', '-')}" for n in vars(stored)],
    ):
        assert CliRunner().invoke(app, ["join", "--dir", str(tmp_path), *words]).exit_code == 0
    assert used == [Options(workers=2, on_battery=True), Options(workers=3, on_battery=True), Options()]
    assert "not both" in CliRunner().invoke(app, ["join", "--stay", "--no-stay"]).output
