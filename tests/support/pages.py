"""Browsers, and made-up runs for them to look at."""

import asyncio
import shutil
import threading
from concurrent.futures import Future
from contextlib import contextmanager, nullcontext

import pytest
from playwright.sync_api import expect, sync_playwright

from benchmarks.shared import histories
from seedswarm.core.chain.genesis import Description
from seedswarm.core.chain.records import Entry, Record
from seedswarm.runs.runfile import RunFile
from seedswarm.util import folders
from seedswarm_coordinator.dashboard.server import showing
from seedswarm_coordinator.hub.output import Changes
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.trust.members import Member, Standing
from support import run_text

BROWSERS = ["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
DESK, PHONE = {"width": 1200, "height": 900}, {"width": 360, "height": 700}
# This objective waits while there is a file `hold`, and fails while there is a file `fail`.
OBJECTIVE = """
import pathlib, time

HERE = pathlib.Path(__file__).parent

class Bowl:
    def initial(self, seed):
        return [1.0] * 20

    def loss(self, params, sample):
        time.sleep(0.002)
        while (HERE / "hold").exists():
            time.sleep(0.05)
        assert not (HERE / "fail").exists(), "the licence has run out"
        return (params - 9) @ (params - 9)

    def report(self, params):
        return {"<b>first</b> $x$": params[0], "last": params[-1]}
"""


@contextmanager
def launched(name, path=None):
    if not (path := path or shutil.which(name) or shutil.which(f"{name}-esr")):
        pytest.skip(f"needs {name} on the PATH")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield (
            _firefox(playwright, path)
            if name == "firefox"
            else playwright.chromium.launch(executable_path=path)
        )


def _firefox(playwright, path):
    """An ordinary Firefox, driven through WebDriver BiDi. It takes the dark theme, and Chromium the light one."""
    dark = {"layout.css.prefers-color-scheme.content-override": 0}
    return playwright.firefox.launch(executable_path=path, channel="moz-firefox", firefox_user_prefs=dark)


class Tabs:
    """Opens pages, and collects the errors of their scripts."""

    def __init__(self, browser, **device):
        self.context, self.errors = browser.new_context(**device), []

    def open(self, url, size=DESK, script="", charts=True):
        page = self.context.new_page()
        page.set_viewport_size(size)
        page.on("pageerror", lambda error: self._note(error))
        if script:
            page.add_init_script(script)
        if not charts:  # Plotly takes a second to load.
            page.route("**/plotly.js", lambda route: route.fulfill(body="", content_type="text/javascript"))
        page.goto(url, wait_until="commit")
        expect(page.locator("#generation")).to_be_visible()
        return page

    def _note(self, error):
        if " ws://" not in error.message:  # Firefox counts a socket that is refused or cut.
            self.errors.append(error)


def volunteer(name, checked=0, state="trusted"):
    return Member(
        name, name, "public", Standing(state), evaluations=checked + 7, checked=checked, seconds=9.0
    )


def make_up(path, losses=(), members=None, **notes):
    """A run's folder with these losses, a second apart. Nothing is signed, since the page checks nothing."""
    run = RunFile.parse(run_text(100_000))
    histories.write_run(path, run, run.genesis(Description(count=40, dtype="float64", digests={})), [])
    extend(path, losses, members, **notes)
    return path


def extend(path, losses=(), members=None, **notes):
    with HubStore.existing(path) as store:
        numbered = list(enumerate(losses, last.generation + 1 if (last := store.last()) else 1))
        entries = [Entry(at, Record(b"x", loss, 0, 10), bytes(32)) for at, loss in numbered]
        moments = [(at, float(at), 1) for at, _ in numbered]
        store.save(Changes(entries=entries, members=members or {}, moments=moments, notes=notes))


@contextmanager
def watched(path, live=True):
    """Serve a folder's page from a thread, and yield its URL. With `live`, hold the folder as a coordinator does."""
    url, done = Future(), threading.Event()

    async def serve():
        async with showing(path, "127.0.0.1:0", hosts_run=False) as address:
            url.set_result(address)
            await asyncio.to_thread(done.wait)

    with folders.claimed(path, folders.RUN_KEY) if live else nullcontext():
        (thread := threading.Thread(target=asyncio.run, args=[serve()])).start()
        try:
            yield url.result(60)
        finally:
            done.set()
            thread.join()
