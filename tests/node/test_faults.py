"""A node whose own machine fails it: it recovers, or stops with the cause."""

import errno
import sys

import psutil
import pytest

from benchmarks.shared.commands import wait_for
from support import SLOW, customised, refusal, run_text

# The system refuses a new process while this file exists, with the error number in it. Limits on processes
# do not bind root, so a test cannot have this for real.
NO_PROCESSES = """
import os, sys

def refuse(event, arguments):
    if event == "subprocess.Popen" and "seedswarm_node.workers.entry" in arguments[1] and os.path.exists("errno"):
        number = int(open("errno").read())
        raise OSError(number, os.strerror(number))

sys.addaudithook(refuse)
"""
EAGER_SNAPSHOTS = "from seedswarm.core import limits; limits.SNAPSHOT_SECONDS = 0.1"


def lose_the_anchors_worker(shell, number):
    """Serve a run, and kill its worker when no other can be started."""
    shell.write("run.toml", run_text(None, objective=SLOW))
    server = shell.serve(**customised(shell, NO_PROCESSES))
    shell.wait_generations(2)
    shell.write("errno", str(number))
    _, worker = server.workers()
    worker.kill()
    return server


def test_a_node_waits_out_a_shortage_of_processes_and_serve_says_so(shell):
    server = lose_the_anchors_worker(shell, errno.EAGAIN)
    wait_for(lambda: "anchor: cannot start a worker: Resource temporarily unavailable" in server.err, 30)
    (shell.folder / "errno").unlink()
    shell.wait_generations(3)
    assert "cannot write" not in server.err


def test_any_other_failure_ends_the_node_with_its_cause(shell):
    server = lose_the_anchors_worker(shell, errno.EACCES)
    server.wait(60)
    assert "cannot start a worker: Permission denied; put that right" in refusal(server)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux can limit the file size of another process")
def test_a_node_works_on_without_a_snapshot_that_does_not_fit(shell):
    shell.write("run.toml", run_text(None, "population = 2", "dimensions = 1_000_000, wait = 0.02"))
    server = shell.serve(**customised(shell, EAGER_SNAPSHOTS))
    snapshot = shell.folder / "run/anchor/snapshot.npz"
    wait_for(snapshot.exists)
    anchor, _ = server.workers()
    # Writes beyond this offset fail, as on a full disk. The database is shorter.
    anchor.rlimit(psutil.RLIMIT_FSIZE, (3_000_000, psutil.RLIM_INFINITY))
    wait_for(lambda: "snapshot.npz: File too large; this node works on" in server.err, 30)
    snapshot.unlink()
    shell.wait_generations(5)
    anchor.rlimit(psutil.RLIMIT_FSIZE, (psutil.RLIM_INFINITY, psutil.RLIM_INFINITY))
    wait_for(snapshot.exists)
    assert server.err.count("File too large") == server.err.count("anchor joined") == 1
