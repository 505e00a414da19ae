"""A generation that takes far longer than usual says what it waits for, and from whom."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.shared.commands import free_address, wait_for
from benchmarks.shared.sphere_swarms import run_to
from seedswarm.runs.runfile import RunFile
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from support import events, run_text

STICKY = """
import pathlib, time

class Sticky:
    def initial(self, seed):
        return [1.0] * 4

    def loss(self, params, sample):
        time.sleep(0.002)
        while pathlib.Path(__file__).with_name("stuck").exists():
            time.sleep(0.05)
        return params @ params
"""


def settled(*groups):
    swarm = VirtualSwarm(RunFile.parse(run_text(None, "population = 64, unit = 1")), Scenario(groups))
    run_to(swarm, 20)
    return swarm


def test_a_late_generation_names_the_nodes_and_is_repeated_ever_more_rarely():
    swarm = settled(Group(nodes=5))
    for node in swarm.nodes.values():
        node.group = node.group.model_copy(update={"slowdown": 1e6})
    swarm.run(swarm.clock.now + 300)
    lines = [line for line in events(swarm) if "has taken" in line]
    assert 4 <= len(lines) <= 7
    awaited = r"\d+ pieces of work from .*node-\d.* and 2 more"
    pattern = rf"generation 2. has taken over .+, where .+ is usual: waiting for {awaited}"
    assert all(re.fullmatch(pattern, line) for line in lines)
    assert swarm.coordinator.core.situation() == lines[-1]


def test_a_run_that_is_only_slow_or_paused_is_not_called_late():
    swarm = VirtualSwarm(RunFile.parse(run_text(12)), Scenario((Group(nodes=3),), evaluation_ms=60_000))
    run_to(swarm, 1)
    said = len(events(swarm))
    swarm.run()
    assert not [line for line in events(swarm)[said:] if "has taken" in line]


def test_a_stop_that_waits_for_an_anchor_says_so():
    text = run_text(None, "population = 64, unit = 1", top="stop = { loss = 1 }")
    swarm = VirtualSwarm(RunFile.parse(text), Scenario((Group(nodes=4),)))
    run_to(swarm, 5)
    swarm.nodes["anchor"].crash()
    assert not swarm.run(300)
    assert events(swarm)[-1] == "waiting for an anchor: only one can confirm a result that would end the run"
    swarm.nodes["anchor"].start()
    assert swarm.run(330)


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on the PATH")
def test_the_log_the_status_and_the_page_say_it(shell):
    shell.write("sticky.py", STICKY)
    shell.write("run.toml", run_text(None, objective='use = "sticky.py:Sticky"'))
    server = shell.serve("--page", address := free_address())
    shell.wait_generations(5)
    shell.write("stuck", "")
    said = re.compile(
        r"generation \d+ has taken over .* is usual: waiting for \d+ pieces? of work from anchor"
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://{address}/")
        expect(page.locator("header")).to_contain_text(said, timeout=60_000)
        assert said.search(shell.run("status", "run"))
        wait_for(lambda: said.search(server.err))
        (shell.folder / "stuck").unlink()
        expect(page.locator("header")).not_to_contain_text(said, timeout=60_000)
