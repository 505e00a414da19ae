"""Follows each guide as it is written, with real processes."""

import csv
import json
import re
import shutil
import sys

import pytest

from benchmarks.shared.commands import wait_for
from benchmarks.shared.tab_driver import Tab, link_of
from support import ROOT
from support.guide import Guide, files_of, pattern
from support.pages import launched

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the guides show Linux's shell and sandbox")


def with_the_cup_of_tea(shell):
    for name, text in files_of("calibrate").items():
        shell.write(name, text)


def error_bars(text):
    rows = re.findall(r"^  (\w+) +([\d.]+) +\+/- ([\d.]+)$", text, re.MULTILINE)
    return {name: (float(value), float(error)) for name, value, error in rows}


def assert_is_the_guides_answer(text):
    shown = error_bars((ROOT / "docs/guides/calibrate.md").read_text("utf-8"))
    assert error_bars(text).keys() == shown.keys() == {"first", "rate", "room"}
    for name, (value, error) in error_bars(text).items():
        assert value == pytest.approx(shown[name][0], rel=1e-4)
        assert error == pytest.approx(shown[name][1], rel=0.05)


def figure(name, text):
    return float(re.search(rf"report: {name} +([\d.]+)", text)[1])


def test_every_guide_has_a_test():
    names = {f"test_{path.stem.replace('-', '_')}" for path in (ROOT / "docs/guides").glob("*.md")}
    assert names <= globals().keys()


def test_a_line_of_output_may_differ_only_in_its_numbers_and_gaps():
    shown = pattern("  rate  0.08 +/- 1e-05 (of ...)")
    assert re.fullmatch(shown, "rate 1,200.5   +/- -3 (of many things)")
    assert not re.fullmatch(shown, "room 0.08 +/- 1e-05 (of many)")
    assert not re.fullmatch(shown, "rate none +/- 1e-05 (of many)")


def test_calibrate(shell):
    guide = Guide(shell, "calibrate")
    guide.other("cooling.py")
    guide.run("pack")
    server = guide.serve()
    nodes = guide.start("join"), guide.start("join")
    assert_is_the_guides_answer(server.succeed())
    assert all(shell.status()["digest"] in node.succeed() for node in nodes)
    assert_is_the_guides_answer(guide.run("status"))
    watcher = guide.start("watch", "--page", guide.page)
    wait_for(lambda: "http://" in watcher.out + watcher.err)
    guide.run("export")
    assert json.loads(guide.other("cat"))["stderr"].keys() == {"first", "rate", "room"}
    watcher.process.terminate()
    watcher.wait()

    guide.run("pack")
    server = guide.serve()
    with launched("chromium") as browser:
        tab = Tab(browser.new_context(), link_of(shell, server)).start()
        guide.start("join").succeed()
        assert_is_the_guides_answer(server.succeed())
        tab.reach("finished")
    guide.finish()


def test_lab(shell):
    with_the_cup_of_tea(shell)
    guide = Guide(shell, "lab")
    guide.run("pack")
    server = guide.serve()
    guide.stand_ins["INVITE"] = re.search(r"ssw1\w+", guide.run("invite"))[0]
    # Each desktop has a data folder of its own.
    first = guide.start("join", XDG_DATA_HOME=str(shell.folder / "desk-1"))
    guide.wait_for_one_of_two()
    guide.run("status")
    guide.start("join", XDG_DATA_HOME=str(shell.folder / "desk-2")).succeed()
    first.succeed()
    assert_is_the_guides_answer(server.succeed())
    guide.run("export")
    guide.run("history")
    assert shell.node("desk-1")["vouched"] and shell.node("desk-2")["vouched"]
    guide.finish()


def test_public(shell):
    guide = Guide(shell, "public")
    guide.serve()
    assert "https://swarm.example.org/join#" in guide.run("invite")
    message = guide.run("invite")
    assert "We are teaching a simulated cart" in message
    guide.stand_ins["INVITE"] = re.search(r"ssw1\w+", message)[0]
    node = guide.start("join")
    guide.wait_for_one_of_two()
    guide.run("status")
    assert shell.node("laptop-1")["invite"] == "forum"
    guide.run("ban")
    assert node.wait() == 1 and "banned" in node.err
    guide.run("unban")
    guide.run("revoke")
    guide.finish()


@pytest.mark.slow
def test_volunteer(shell):
    with_the_cup_of_tea(shell)
    shell.write("run.toml", 'name = "cooling"\n' + files_of("calibrate")["cooling.toml"])
    shell.run("pack", "cooling.toml")
    server = shell.serve("--wait-for", 1)
    guide = Guide(shell, "volunteer")
    guide.stand_ins["INVITE"] = shell.invites(server)[0]
    shell.run("pause", "run")
    node = guide.start("join", prefix=("bash", "-c", 'exec "$@" <<< y', "bash"))
    wait_for(lambda: "joined" in node.err)
    node.process.terminate()
    node.wait()
    again = guide.start("join")
    wait_for(lambda: "joined" in again.err)
    shell.run("resume", "run")
    server.succeed()
    assert shell.status()["digest"] in again.succeed() and len(shell.status()["nodes"]) == 2
    assert (shell.folder / "home/seedswarm").is_dir()
    guide.finish()


def test_policy(shell):
    guide = Guide(shell, "policy")
    assert figure("return", guide.run("simulate")) > 475
    assert figure("return", guide.run("evaluate")) < 100
    assert figure("return", guide.run("evaluate")) > 475
    guide.run("plot")
    guide.run("export")
    assert guide.other("play.py") == "return 500.0\n"
    guide.finish()


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_language_model(shell):
    shutil.copy(ROOT / "examples/lm/reviews.jsonl", shell.folder)
    guide = Guide(shell, "language-model")
    guide.other("head")
    guide.run("pack", seconds=600)
    server = guide.serve()
    guide.run("join", seconds=900)
    server.succeed()
    before = figure("reward", guide.run("evaluate"))
    assert figure("reward", guide.run("evaluate")) > before + 0.1
    guide.run("export")
    guide.other("ask.py")
    guide.finish()


def test_simulate(shell):
    guide = Guide(shell, "simulate")
    honest, lied_to, crowd = (guide.run("simulate") for _ in range(3))
    assert min(figure("accuracy", text) for text in (honest, lied_to, crowd)) > 0.85
    assert re.search(r"flip-1 .* 0 of [1-9]", lied_to)
    assert re.search(r"shy-1 .* \d+ of [1-9]", crowd)
    guide.run("history")
    guide.run("history")
    guide.run("plot")
    with (shell.folder / "generations.csv").open() as file:
        assert len(list(csv.DictReader(file))) == 101
    guide.finish()


@pytest.mark.slow
def test_change_and_recover(shell):
    with_the_cup_of_tea(shell)
    guide = Guide(shell, "change-and-recover")
    guide.start_serving().succeed()
    assert re.search(r"room +15 .*bound", guide.start_serving().succeed())
    guide.other("mkdir")
    guide.other("cp")
    assert guide.start_serving().wait() == 1
    guide.run("pack")
    server = guide.serve()
    guide.run("join")
    server.succeed()
    assert_is_the_guides_answer(guide.run("status"))
    head = shell.status()["head"]
    guide.run("fork")
    assert len(shell.status("trial")["stages"]) == 1
    for word in ("rm", "mkdir", "cp"):
        guide.other(word)
    guide.run("restore", "--listen", shell.address)
    assert shell.status()["head"] == head
    assert_is_the_guides_answer(guide.start_serving().succeed())
    guide.run("verify")
    guide.finish()
