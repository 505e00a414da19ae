"""Pyodide in a browser's Web Worker, set up to run WebAssembly programs as a node's worker does."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from seedswarm_node.browser import bundle

WORKER = """
import { startPython } from "./python.js";
import * as wasi from "./wasi.js";

const alarms = new Map();
const host = {
  wasi,
  setAlarm: (seconds, cause) => alarms.set(alarms.size, { seconds, cause }).size - 1,
  clearAlarm: (alarm) => (alarms.get(alarm).isCleared = true),
};
let outcomes;

async function start(names) {
  const source = await (await fetch("outcomes.py")).text();
  const fetched = names.map(async (name) => [name, await (await fetch(name)).blob()]);
  const python = await startPython(Object.fromEntries(await Promise.all(fetched)), host);
  outcomes = python.runPython(`${source}\\noutcomes`);
}

const calls = { start, outcomes: (text) => outcomes(text), lastAlarm: () => alarms.get(alarms.size - 1) };
onmessage = async ({ data: [name, argument] }) => {
  try {
    postMessage({ result: await calls[name](argument) });
  } catch (error) {
    postMessage({ error: error.message ?? JSON.stringify(error) });
  }
};
"""
CALL = """
(call) => new Promise((resolve, reject) => {
  window.worker ??= new Worker("worker.js", { type: "module" });
  worker.onerror = (event) => reject(Error(event.message));
  worker.onmessage = ({ data }) => (data.error ? reject(Error(data.error)) : resolve(data.result));
  worker.postMessage(call);
})
"""


@contextmanager
def wasi_worker(browser, folder):
    """Yields a function that calls one of the worker's `calls` by name."""
    site = bundle.build(folder)
    files = {name: path.read_bytes() for name, (path, _) in site.pages.items() if name.endswith(".js")}
    files |= {name: download.path.read_bytes() for name, download in site.downloads.items()}
    files |= {
        "": b"<!doctype html>",
        "worker.js": WORKER.encode(),
        "outcomes.py": Path(__file__).with_name("wasi_outcomes.py").read_bytes(),
    }
    with _serving(files) as url:
        page = browser.new_page()
        page.goto(url)

        def call(name, argument=None):
            return page.evaluate(CALL, [name, argument])

        call("start", list(site.downloads))
        yield call


@contextmanager
def _serving(files):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path[1:] in files else 404)
            self.send_header("Content-Type", "text/javascript" if self.path.endswith(".js") else "text/html")
            self.end_headers()
            self.wfile.write(files.get(self.path[1:], b""))

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()
