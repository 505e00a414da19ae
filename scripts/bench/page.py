"""The page of a made-up run with 2,000 nodes and 100,000 generations, in headless Chromium."""

import random
import shutil
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import histories
from commands import Shell, wait_for
from seedswarm.core.chain.records import Entry, Record
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.dashboard.view import Viewer
from seedswarm_coordinator.hub.output import Changes
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.trust.members import Member, Standing

NODES, GENERATIONS = 2000, 100_000
# The generation changes each time, since the page draws only what has changed.
REDRAW = """async (step) => {
    const { show } = await import("./page.js"), run = await (await fetch("status.json")).json();
    const start = performance.now();
    show({ ...run, generation: run.generation + step });
    return performance.now() - start;
}"""
UPDATE_BYTES = "performance.getEntriesByType('resource').find(r => r.name.includes('status')).encodedBodySize"


def make_run(path: Path) -> None:
    """Nothing here is signed, since the page checks nothing."""
    run, rng = RunFile.parse('objective = { use = "sphere" }'), random.Random(0)
    histories.solve(path, run, 0)
    generations = range(1, GENERATIONS + 1)
    members = [
        Member(
            f"{n:064x}", f"node-{n}", "public", Standing.TRUSTED, False, done, 0, done, done / 9, 99 * done
        )
        for n, done in enumerate(rng.choices(range(1, 10**6), k=NODES))
    ]
    changes = Changes(
        entries=[
            Entry(g, Record(bytes(1000), rng.uniform(1, 2) / g, 0, 4000), bytes(32)) for g in generations
        ],
        members=dict.fromkeys(members, True),
        events=[f"{member.name} joined (probation)" for member in members],
        moments=[(g, float(g), NODES) for g in generations],
        reports={g: {"accuracy": 1 - g**-0.3} for g in generations[::50]},
    )
    with HubStore.existing(path) as store:
        store.save(changes)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        Shell(Path(folder)) as shell,
        sync_playwright() as playwright,
    ):
        make_run(shell.folder / "run")
        with HubStore.existing(shell.folder / "run") as store:
            viewer = Viewer(store)
            for which in ("the first reading", "a later one"):
                start = time.monotonic()
                viewer.view(True, start)
                print(f"{which} takes the coordinator {1e3 * (time.monotonic() - start):.0f} ms")
        watch = shell.start("watch", "run", "--page", shell.address)
        wait_for(lambda: "watch the run" in watch.err)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        start = time.monotonic()
        page.goto(f"http://{shell.address}/", wait_until="commit")
        for what, selector in {"figures": "#nodes tr", "charts": "#report-chart .trace"}.items():
            page.wait_for_selector(selector, state="attached")
            print(f"{what} after {time.monotonic() - start:.1f} s")
        redraws = sorted(page.evaluate(REDRAW, step) for step in range(1, 10))
        print(
            f"an update is {page.evaluate(UPDATE_BYTES):,} bytes, and takes the browser {redraws[4]:.0f} ms"
        )


if __name__ == "__main__":
    main()
