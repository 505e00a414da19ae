"""A browser tab's download, start and memory, and how busy it is kept.

It needs Linux, two cores and `chromium`, which runs headless. All is on loopback.

Extra: dev
"""

import multiprocessing
import shutil
import statistics
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import psutil
from playwright.sync_api import BrowserContext, sync_playwright

from benchmarks.shared import options
from benchmarks.shared.commands import Shell, free_address, wait_for
from benchmarks.shared.proxies import counting
from benchmarks.shared.tab_driver import Tab, link_of
from seedswarm.core.wire.invites import Invite
from seedswarm_harness.proxy import Proxy

# It keeps a tab's core busy for a second. Native nodes only wait, so that they leave the machine to the tab.
ONE_SECOND = """
import sys, time

class Busy:
    def initial(self, seed):
        return [1.0] * 10

    def loss(self, params, sample):
        until = time.monotonic() + 1
        while time.monotonic() < until:
            if sys.platform != "emscripten":
                time.sleep(0.01)
        return sum((params[1:] - params[:-1] ** 2) ** 2) + (params[0] - 3) ** 2
"""
# Notes how late each timer of 20 ms fires on the page's own thread.
WATCH_DELAYS = """() => {
  window.delays = [];
  const tick = (last) => setTimeout(() => { delays.push(performance.now() - last - 20); tick(performance.now()); }, 20);
  tick(performance.now());
}"""


@dataclass(frozen=True)
class Served:
    shell: Shell
    invite: Invite
    link: str
    """It leads through `proxy`."""
    proxy: Proxy
    browser: BrowserContext


@contextmanager
def served(text: str, volunteers: int = 1) -> Iterator[Served]:
    page = free_address()
    with (
        Shell.temporary() as shell,
        counting(page) as proxy,
        sync_playwright() as playwright,
    ):
        shell.write("busy.py", ONE_SECOND)
        shell.write("run.toml", f"{text}\nstop = {{ converged = false }}")
        server = shell.serve("--browser", "--page", page, "--wait-for", volunteers)
        link = link_of(shell, server).replace(page, proxy.address)
        profile, chromium = shell.folder / "profile", shutil.which("chromium")
        with playwright.chromium.launch_persistent_context(profile, executable_path=chromium) as browser:
            yield Served(shell, Invite.decode(shell.invites(server)[0]), link, proxy, browser)


def browser_bytes() -> int:
    own = (each for each in psutil.Process().children(recursive=True) if "chromium" in each.name())
    return sum(each.memory_full_info().pss for each in own)


def visits() -> None:
    """A first visit and a later one, with an objective that waits 10 ms."""
    for objective in ('"sphere", wait = 0.01', '"gym", env = "CartPole-v1"'):
        with served(f"objective = {{ use = {objective} }}") as run:
            for visit, cores in (("first", 1), ("later", 1), ("later", 2)):
                before, tab = run.proxy.bytes_down, Tab(run.browser, run.link)
                time.sleep(2)
                made, memory, start = sum(_volunteers(run.shell)), browser_bytes(), time.monotonic()
                tab.start(cores=cores).reach("working")
                downloaded = run.proxy.bytes_down - before
                wait_for(lambda tab=tab, made=made: tab.evaluations > made)
                print(
                    f"{objective}, {visit} visit, {cores=}: {downloaded / 1e6:.2f} MB; the first evaluation had ended "
                    f"{time.monotonic() - start:.1f} s after Start; {(browser_bytes() - memory) / 1e6:.0f} MB of memory"
                )
                tab.press("Pause").reach("paused").page.close()


def _volunteers(shell: Shell) -> list[int]:
    return [node["evaluations"] for node in shell.status()["nodes"] if node["state"] != "anchor"]


def busy(seconds: int) -> None:
    """The share of a worker's time in evaluations of a second, without and with a native volunteer beside the tab."""
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for line in pool.map(_busy_share, (["tab"], ["tab", "native"]), [seconds] * 2):
            print(line, flush=True)


def _busy_share(names: list[str], seconds: int) -> str:
    with served('objective = { use = "busy.py:Busy" }', len(names)) as run:
        tab = Tab(run.browser, run.link).start("tab")
        if "native" in names:
            run.shell.join(run.invite.encode(), "native", "--objective", "busy.py:Busy")
        wait_for(lambda: run.shell.node("tab").get("state") == "trusted", 300)
        tab.page.evaluate(WATCH_DELAYS)
        first = {name: _next_count(run.shell, name) for name in names}
        time.sleep(seconds)
        shares = [f"{name} {np.divide(*(_next_count(run.shell, name) - first[name])):.0%}" for name in names]
        delays, member = tab.page.evaluate("delays"), run.shell.node("tab")
    return (
        f"{', '.join(shares)}; {member['evaluations'] / member['busy_seconds']:.1%} while the tab had "
        f"work; the page's timers were {statistics.median(delays):.1f} ms late, and at worst {max(delays):.0f} ms"
    )


def _next_count(shell: Shell, name: str) -> np.ndarray:
    """A node's evaluations and the time, just as the hub has stored more of them."""
    before = shell.node(name)["evaluations"]
    made = wait_for(lambda: (count := shell.node(name)["evaluations"]) > before and count)
    return np.array([made, time.monotonic()])


PARTS = [visits, busy]
OPTIONS = [options.count("--seconds", 120, "How long `busy` measures for.")]
