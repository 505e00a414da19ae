"""What a tab costs its volunteer and its coordinator, in headless Chromium on loopback. Linux; it needs two cores."""

import multiprocessing
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import BrowserContext, sync_playwright

from benchmarks.network import coordinator_load as scale
from benchmarks.shared import parts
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


def payload(proxy: Proxy) -> int:
    return proxy.bytes_up + proxy.bytes_down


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
        tempfile.TemporaryDirectory() as folder,
        Shell(Path(folder)) as shell,
        counting(page) as proxy,
        sync_playwright() as playwright,
    ):
        shell.write("busy.py", ONE_SECOND)
        shell.write("run.toml", f"{text}\nstop = {{ converged = false }}")
        server = shell.serve("--browser", "--page", page, "--wait-for", volunteers)
        link = link_of(shell, server).replace(page, proxy.address)
        profile, chromium = Path(folder, "profile"), shutil.which("chromium")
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


def busy() -> None:
    """The share of a worker's time in evaluations of a second that it reported, beside the anchor. A run a core."""
    cases = [(strategy, ["tab"]) for strategy in ('"auto"', '"gradient"', '"vote", population = 32')]
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as pool:
        for line in pool.map(_busy_share, *zip(*cases, ('"auto"', ["tab", "native"]), strict=True)):
            print(line, flush=True)


def _busy_share(strategy: str, names: list[str], seconds: float = 120) -> str:
    text = f'objective = {{ use = "busy.py:Busy" }}\nstrategy = {{ use = {strategy} }}'
    with served(text, len(names)) as run:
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
        f"{strategy}: {', '.join(shares)}; {member['evaluations'] / member['busy_seconds']:.1%} while the tab had "
        f"work; the page's timers were {statistics.median(delays):.1f} ms late, and at worst {max(delays):.0f} ms"
    )


def _next_count(shell: Shell, name: str) -> np.ndarray:
    """A node's evaluations and the time, just as the hub has stored more of them."""
    before = shell.node(name)["evaluations"]
    made = wait_for(lambda: (count := shell.node(name)["evaluations"]) > before and count)
    return np.array([made, time.monotonic()])


def traffic(generations: int = 64) -> None:
    """TCP payload in a generation, both ways. The native node's includes TLS, and the tab's does not."""
    for strategy in ('"gradient", population = 32', '"vote", population = 8, ballots = 4'):
        text = f'objective = {{ use = "sphere", dimensions = 1000, wait = 0.02 }}\nstrategy = {{ use = {strategy} }}'
        with served(text, 2) as run, counting(run.shell.address) as grpc:
            shell, proxies = run.shell, {"tab": run.proxy, "native": grpc}
            Tab(run.browser, run.link).start("tab")
            shell.join(replace(run.invite, addresses=(grpc.address,)).encode(), "native")
            marks = []
            for count in (30, generations):
                shell.wait_generations(count)
                made = {name: shell.node(name)["evaluations"] for name in proxies}
                marks.append({name: np.array([payload(proxies[name]), made[name]]) for name in proxies})
            for name in proxies:
                size, made = (marks[1][name] - marks[0][name]) / generations
                print(f"{strategy}, {name}: {size:.0f} bytes, with {made:.1f} evaluations")


def crowd(nodes: int = 500, generations: int = 50, repeats: int = 3) -> None:
    """The coordinator's time and memory with clients that make their losses up, of each kind in turn."""
    found: dict[str, list[tuple[float, float, float]]] = {"gRPC": [], "WebSocket": []}
    for kind in [*found] * repeats:
        page = free_address()
        words = "--wait-for", nodes + 1, "--browser", "--page", page
        with scale.coordinator(f"population = {2 * nodes}, unit = 1", 10**6, *words) as (
            shell,
            server,
            invites,
        ):
            idle = server.memory_info().rss
            tabs_at = page if kind == "WebSocket" else ""
            with (
                scale.crowds((invites[1], 1)),
                scale.crowds((invites[0], nodes), evaluation_seconds=0.05, page=tabs_at),
            ):
                wait_for(lambda shell=shell: scale.generation(shell) >= 25, 400)
                first, cpu = scale.generation(shell), sum(server.cpu_times()[:2])
                wait_for(lambda shell=shell, goal=first + generations: scale.generation(shell) >= goal, 400)
                seconds = (sum(server.cpu_times()[:2]) - cpu) / (scale.generation(shell) - first)
                online = sum(
                    node["online"] and node["state"] == "trusted" for node in shell.status()["nodes"]
                )
                found[kind].append((seconds, (rss := server.memory_info().rss), rss - idle))
        print(
            f"{kind}: {online} trusted; {1000 * seconds:.0f} ms a generation; {rss / 1e6:.0f} MB", flush=True
        )
    grpc, sockets = (
        [statistics.median(column) for column in zip(*rows, strict=True)] for rows in found.values()
    )
    time_, memory, growth = (mine / theirs for mine, theirs in zip(sockets, grpc, strict=True))
    print(
        f"WebSocket over gRPC: time {time_:.2f}, memory {memory:.2f}, memory beyond an idle one's {growth:.2f}"
    )


if __name__ == "__main__":
    parts.run(__doc__, visits, busy, traffic, crowd)
