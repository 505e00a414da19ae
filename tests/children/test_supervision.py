"""A supervised child ends with all that it started, however its parent ends."""

import subprocess
import sys

import psutil
import pytest

from benchmarks.shared.commands import is_reaper, wait_for
from support import alive

# The grandchild leaves the group, and neither watches its input.
CHILD = """
import subprocess, sys, time
subprocess.Popen([sys.executable, "-c", "import time; print(flush=True); time.sleep(100)"], start_new_session=True)
time.sleep(100)
"""
PARENT = f"""
import subprocess, sys
from seedswarm.children.supervision import OPTIONS, Child
children = []
for order in sys.stdin:
    if order == "start\\n":
        process = subprocess.Popen([sys.executable, "-c", {CHILD!r}], stdin=subprocess.DEVNULL, **OPTIONS)
        children.append(Child(process.pid))
    else:
        children.pop().end()
"""


@pytest.fixture
def parent():
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", PARENT], bufsize=0, stdin=pipe, stdout=pipe) as process:
        yield process
        process.kill()


def descendants(parent):
    return {each for each in psutil.Process(parent.pid).children(recursive=True) if alive(each.pid)}


def start(parent):
    """Have the parent start a child, and return the processes that are new."""
    before = descendants(parent)
    parent.stdin.write(b"start\n")
    parent.stdout.readline()
    return descendants(parent) - before


def wait_until_gone(processes):
    assert processes
    wait_for(lambda: not any(alive(each.pid) for each in processes), 20)


@pytest.mark.parametrize("ending", ["killed", "exits"])
def test_children_end_with_their_parent(parent, ending):
    family = start(parent) | start(parent)
    assert len(family) >= 4
    if ending == "killed":
        parent.kill()
    else:
        parent.stdin.close()
    wait_until_gone(family)


def test_ending_one_child_leaves_the_other(parent):
    first, second = start(parent), start(parent)
    parent.stdin.write(b"end\n")
    wait_until_gone(second)
    assert all(alive(each.pid) for each in first)


@pytest.mark.skipif(sys.platform == "win32", reason="a job needs no reaper")
def test_a_new_reaper_takes_over_the_children_of_one_that_was_killed(parent):
    first = start(parent)
    (reaper,) = filter(is_reaper, first)
    reaper.kill()
    wait_until_gone([reaper])
    family = first | start(parent)
    parent.kill()
    wait_until_gone(family)
