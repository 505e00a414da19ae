"""An exception in a hub's logic ends the hub, in whichever task it is raised."""

import pytest

from benchmarks.shared.commands import free_address, wait_for
from support import SLOW, customised, run_text

# The method raises once, when the file `break` appears, and leaves the hub's generation in `broke`.
BUG = """
import os
from {module} import {owner} as Owner

sound = Owner.{method}

def broken(self, *arguments):
    if os.path.exists("break"):
        with open("broke", "w") as file:
            file.write(str(self._feed.pages.generation))
        os.unlink("break")
        raise ZeroDivisionError("a bug")
    return sound(self, *arguments)

Owner.{method} = broken
"""


@pytest.mark.parametrize("method", ["received", "opened", "dialled"])
def test_the_coordinator_signs_nothing_more(shell, method):
    shell.write("run.toml", run_text(None, objective=SLOW))
    bug = BUG.format(module="seedswarm_coordinator.logic", owner="Coordinator", method=method)
    server = shell.serve(**customised(shell, bug))
    (invite,) = shell.invites(server)
    shell.wait_generations(2)
    shell.write("break", "")
    shell.join(invite, "a", "--share", free_address())
    assert server.wait(30) == 1
    assert server.err.endswith("ZeroDivisionError: a bug\n")
    assert shell.status()["generation"] == int((shell.folder / "broke").read_text())


def test_a_relay_ends_though_it_has_no_work(shell):
    shell.write("run.toml", run_text(None, objective=SLOW))
    (invite,) = shell.invites(shell.serve("--wait-for", 2))
    bug = BUG.format(module="seedswarm_relay.logic", owner="Relay", method="received")
    relay = shell.join(invite, "relay", "--relay", free_address(), **customised(shell, bug))
    (own_invite,) = shell.invites(relay)
    shell.write("break", "")
    shell.join(own_invite, "member")
    assert relay.wait(30) == 1
    assert relay.err.endswith("ZeroDivisionError: a bug\n")
    wait_for(lambda: not shell.node("relay")["online"])
