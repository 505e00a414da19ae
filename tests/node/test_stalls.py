"""Objectives that hang or crash, and leave processes behind."""

import asyncio
import os
import subprocess
import sys
from contextlib import asynccontextmanager, suppress

import psutil
import pytest

from benchmarks.shared.commands import wait_for
from seedswarm.children import supervision
from seedswarm.core.conversation import Prepare
from seedswarm.core.wire.profile import Profile
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.workers import entry, messages
from support import alive, in_loop, run_text

PARENT = """
import multiprocessing, os, pathlib, subprocess, sys, time
from concurrent.futures import ProcessPoolExecutor
import numpy as np

HERE = pathlib.Path(__file__).parent

class Parent:
    def initial(self, seed):
        return np.ones(4)

    def loss(self, params, sample):
        if (order := HERE / "order").exists():
            kind, fault = order.read_text().split()
            order.unlink()
            (HERE / "pids").write_text(f"{os.getpid()} {self.start(kind)}")
            (HERE / "pids").rename(HERE / "started")
            os._exit(3) if fault == "crash" else time.sleep(600)
        return float(params @ params)

    def start(self, kind):
        if kind == "subprocess":
            return subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid
        self.pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn" if kind == "spawn" else "fork"))
        if kind == "daemon":
            self.pool.submit(os.setsid).result()
        return self.pool.submit(os.getpid).result()

    def report(self, params):
        if (HERE / "hang").exists():
            time.sleep(600)
        return {"sum": params.sum()}
"""
OBJECTIVE = 'use = "parent.py:Parent"'


@pytest.fixture
def started(tmp_path):
    """Waits for the objective's child, and gives the worker and that child."""
    (tmp_path / "parent.py").write_text(PARENT)

    def read():
        wait_for((tmp_path / "started").exists)
        return [int(pid) for pid in (tmp_path / "started").read_text().split()]

    yield read
    with suppress(OSError, psutil.Error):
        child = psutil.Process(int((tmp_path / "started").read_text().split()[1]))
        if child.create_time() <= (tmp_path / "started").stat().st_mtime + 1:
            child.kill()


@asynccontextmanager
async def evaluating(path, timeout):
    """Yields a function that has a real worker evaluate one unit."""
    run = RunFile.parse(run_text(None, objective=OBJECTIVE), path)
    search = InProcessRun.of(run).search
    with NodeFolder.claim(path / "node", bytes(32)) as folder:
        engine = Engine(folder, bytes(32), run.local, 1)
        try:
            await engine.load(Prepare(run.proposal, search.genesis, timeout), search.genesis)
            yield lambda: asyncio.wait_for(engine.pool.evaluate(search.ask(), [0]), 30)
        finally:
            await asyncio.wait_for(engine.shut_down(), 10)


@pytest.mark.parametrize(
    ("kind", "fault"),
    [("fork", "hang"), ("fork", "crash"), ("spawn", "crash"), ("subprocess", "crash"), ("daemon", "crash")],
)
@in_loop
async def test_a_worker_with_children_costs_one_unit_and_leaves_none(tmp_path, started, kind, fault):
    if kind in ("fork", "daemon") and not hasattr(os, "fork"):
        pytest.skip("Windows cannot fork")
    async with evaluating(tmp_path, timeout=2 if fault == "hang" else None) as evaluate:
        (tmp_path / "order").write_text(f"{kind} {fault}")
        assert "a worker crashed" in str((await evaluate()).errors)
        assert not any((await evaluate()).errors)
        # A daemon is out of reach, and holds the worker's pipe for ever.
        assert alive(started()[1]) == (kind == "daemon")


def test_a_node_that_is_killed_leaves_none_of_its_objectives_children(shell, started):
    shell.write("run.toml", run_text(None, objective=OBJECTIVE))
    shell.write("order", "subprocess hang" if sys.platform == "win32" else "daemon hang")
    server = shell.serve()
    family = started()
    anchor, *_ = server.workers()
    anchor.kill()
    wait_for(lambda: not any(map(alive, family)), 20)
    # Windows leaves a child suspended for ever if its parent is ended while it starts that child.
    wait_for(lambda: server.err.count("anchor joined") == 2)
    server.process.terminate()
    server.wait()


@pytest.mark.parametrize("during", ["request", "reply"])
def test_a_worker_ends_quietly_if_its_node_goes_in_the_middle_of_a_message(tmp_path, during):
    run = RunFile.parse(run_text(), tmp_path)
    request = messages.frame(messages.Build(run.proposal, run.local, Profile()))
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [sys.executable, "-m", entry.__name__], bufsize=0, **pipes, **supervision.OPTIONS
    ) as worker:
        child = supervision.Child(worker.pid)
        try:
            if during == "request":
                worker.stdin.write(request[:-1])
                worker.stdin.close()
            else:
                worker.stdout.close()
                worker.stdin.write(request)
            worker.wait(90)
        finally:
            child.end()
        assert worker.stderr.read() == b""


@pytest.mark.slow
def test_a_report_that_hangs_is_timed_out_during_the_run_and_at_its_end(shell, started):
    shell.write("run.toml", run_text(5, objective=OBJECTIVE, top="timeout = 0.2"))
    shell.write("hang", "")
    server = shell.serve()
    summary = server.succeed(60)
    cause = "the objective's report crashed its worker or passed the time-out of 2 s"
    assert f"anchor: {cause}" in server.err
    assert f"anchor left: {cause}" in server.err
    assert (shell.status()["state"], shell.status()["generation"]) == ("finished", 5)
    assert f"no final report  {cause}" in summary
    (shell.folder / "hang").unlink()
    shell.write("run.toml", run_text(6, objective=OBJECTIVE, top="timeout = 0.2"))
    assert "no final report" not in shell.serve().succeed(60)
