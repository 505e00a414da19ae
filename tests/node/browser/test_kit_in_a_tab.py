"""A kit in a tab: what it cannot reach, and what its failures cost. And what other sites can do with the page."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from benchmarks.shared.commands import wait_for
from support import run_text
from support.pages import BROWSERS

# Each way out of a worker asks for a path of its own name. The last lines look for the page's storage.
ATTEMPTS = """
const attempts = {
  fetch: (url) => fetch(url, { mode: "no-cors" }),
  request(url) { const request = new XMLHttpRequest(); request.open("GET", url); request.send(); },
  socket: (url) => new WebSocket(url.replace("http", "ws")),
  events: (url) => new EventSource(url),
  script: (url) => importScripts(url),
  module: (url) => import(url),
  font: (url) => new FontFace("font", `url(${url})`).load(),
  nested: (url) => new Worker(URL.createObjectURL(new Blob([`fetch("${url}")`], { type: "text/javascript" }))),
  data: (url) => new Worker(`data:text/javascript,fetch("${url}")`),
};
for (const [name, attempt] of Object.entries(attempts)) (async () => attempt(`LISTENER/${name}`))().catch(() => {});
self.seen = [`origin ${origin}`];
try { indexedDB.open("seedswarm"); seen.push("storage open"); } catch { seen.push("storage refused"); }
"""
WAYS = {"/fetch", "/request", "/socket", "/events", "/script", "/module", "/font", "/nested", "/data"}
# In a tab, it tries all that, and tells what it saw. It hides its imports from `serve --browser`.
TRESPASSER = """
import pathlib, sys, time

class Trespasser:
    def __init__(self):
        self.calls = 0
        if sys.platform != "emscripten":
            return
        js, ffi = map(__import__, ("js", "pyodide.ffi"))
        blob = js.Blob.new(ffi.ffi.to_js([ATTEMPTS]), type="text/javascript")
        js.importScripts(js.URL.createObjectURL(blob))
        try:
            __import__("socket").create_connection(("127.0.0.1", PORT), 1)
        except Exception:
            pass
        keys = [path for path in pathlib.Path("/").glob("*/*.key")]
        self.seen = f"{', '.join(js.seen)}, {len(keys)} keys"

    def initial(self, seed):
        return [1.0] * 10

    def loss(self, params, sample):
        time.sleep(0.01)
        if sys.platform == "emscripten":
            raise RuntimeError(self.seen)
        return params @ params
"""
FAULTY = """
import os, sys, time

class Faulty:
    def initial(self, seed):
        return [1.0] * 10

    def loss(self, params, sample):
        time.sleep(0.01)
        while sys.platform == "emscripten":
            FAULT
        return params @ params
"""


@contextmanager
def listener():
    """Another site, on loopback. Yields its port, the paths that it is asked for, and its connections."""
    paths, connections = [], []

    class Handler(BaseHTTPRequestHandler):
        def setup(self):
            connections.append(self.client_address)
            super().setup()

        def do_GET(self):
            paths.append(self.path)
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, paths, connections
        finally:
            server.shutdown()


@pytest.mark.parametrize("browser", BROWSERS, indirect=True)
def test_a_kit_reaches_no_listener_and_no_key_and_other_sites_cannot_use_the_page(shell, owner, browser):
    with listener() as (port, paths, connections):
        attempts = ATTEMPTS.replace("LISTENER", f"http://127.0.0.1:{port}")
        shell.write("kit.py", TRESPASSER.replace("ATTEMPTS", json.dumps(attempts)).replace("PORT", str(port)))
        shell.write("run.toml", run_text(None, "population = 8", 'use = "kit.py:Trespasser"'))
        server = owner.serve()
        assert "origin null" in owner.tab(browser).start("tab").reach("set aside").text("detail")
        assert "origin null, storage refused, 0 keys" in server.err
        assert connections == []

        # In an ordinary worker, every one of those attempts gets through.
        other = browser.new_context().new_page()
        other.goto(f"http://127.0.0.1:{port}/")
        other.evaluate("code => { self.kept = new Worker(URL.createObjectURL(new Blob([code]))); }", attempts)
        wait_for(lambda: WAYS.issubset(paths))

        opens = """url => new Promise((resolve) => {
          const socket = new WebSocket(url);
          socket.onmessage = () => resolve(true);
          socket.onclose = () => resolve(false);
        })"""
        frames = """url => new Promise((resolve) => {
          const frame = Object.assign(document.createElement("iframe"), { src: url, onload: () => resolve() });
          document.body.append(frame);
        })"""
        assert not other.evaluate(opens, f"ws://{owner.page}/swarm")
        fetched = []
        other.on("request", lambda request: fetched.append(request.url))
        for url in (owner.link, f"http://{owner.page}/"):
            other.evaluate(frames, url)
        assert not [url for url in fetched if url.endswith((".js", ".css"))]
        other.goto(owner.link)
        assert other.evaluate(opens, f"ws://{owner.page}/swarm") and f"http://{owner.page}/join.js" in fetched


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"), [("pass", "it took too long"), ("os._exit(3)", "exit(3)"), ("os.abort()", "crashed")]
)
def test_a_worker_that_hangs_or_crashes_costs_a_unit_and_is_replaced(shell, owner, browser, fault, cause):
    shell.write("kit.py", FAULTY.replace("FAULT", fault))
    shell.write("run.toml", run_text(None, "population = 8", 'use = "kit.py:Faulty"', "timeout = 1"))
    server = owner.serve()
    tab = owner.tab(browser).start("tab").evaluate_more().evaluate_more()
    assert "failed on tab: a worker crashed" in server.err and cause in server.err
    assert len(tab.page.frames) <= 2
    tab.press("Pause").reach("paused")
