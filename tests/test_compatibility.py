"""Release 0.1.0 and today's code in one swarm, each in its own processes.

The release is built from this repository's history, so a shallow clone must fetch that first.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from commands import free_address, wait_for
from support import ROOT, UNDER_WINE, run_text

pytestmark = [
    pytest.mark.xdist_group("compatibility"),
    pytest.mark.skipif(
        UNDER_WINE, reason="Wine cannot give the memory figure that the workers of 0.1.0 need"
    ),
]

RELEASE = "f564e4dcef4e015664ea5f1c24f95467bb824d28"
OBJECTIVE = "dimensions = 40, noise = 0.01, wait = 0.002"
# Each of the release's commands ends by saying where its modules came from.
WITNESS = """
import atexit, sys

@atexit.register
def testify():
    for name, module in list(sys.modules.items()):
        if name.startswith("seedswarm"):
            print("imported", module.__file__, file=sys.stderr)
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    """The folder that it is installed in. It uses today's dependencies."""
    folder = tmp_path_factory.mktemp("release")
    source, target = folder / "seedswarm.tar", folder / "site"
    subprocess.run(["git", "-C", ROOT, "archive", "--prefix=seedswarm/", "-o", source, RELEASE], check=True)
    install = sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", target, source
    subprocess.run(install, check=True)
    (target / "sitecustomize.py").write_text(WITNESS)
    return target


def ran_from(command, folder):
    files = re.findall(r"^imported (.+)$", command.err, re.MULTILINE)
    return bool(files) and all(Path(file).is_relative_to(folder) for file in files)


@pytest.mark.parametrize(
    "old", [{"node", "relay"}, {"coordinator", "member"}], ids=["old nodes", "old coordinator"]
)
def test_the_release_and_today_work_together(shell, release, old):
    """The coordinator has a node and a relay of the other version, and the relay a member of the first."""

    def env(name):
        return {"PYTHONPATH": str(release)} if name in old else {}

    shell.write("run.toml", run_text(None, "population = 64", OBJECTIVE))
    first = shell.serve(**env("coordinator"))
    (invite,) = shell.invites(first)
    nodes = {
        "node": shell.join(invite, "node", **env("node")),
        "relay": shell.join(invite, "relay", "--relay", free_address(), **env("relay")),
    }
    nodes["member"] = shell.join(shell.invites(nodes["relay"])[0], "member", **env("member"))

    def trusted():
        for command in (first, *nodes.values()):
            assert command.process.poll() is None, command.err
        members = [shell.node("node"), shell.node("relay")]
        working = all(member.get("state") == "trusted" and member["evaluations"] for member in members)
        return working and "member is now trusted" in nodes["relay"].err

    wait_for(trusted)
    first.process.terminate()
    first.wait()

    # They come back to a coordinator that has restarted, and see the run to its end.
    shell.write("run.toml", run_text(shell.status()["generation"] + 10, "population = 64", OBJECTIVE))
    commands = nodes | {"coordinator": shell.serve("--wait-for", 2, **env("coordinator"))}
    outputs = {name: command.succeed() for name, command in commands.items()}
    digest = re.search(r"digest +(\w{64})", shell.run("verify", "run"))[1]
    assert {name for name, output in outputs.items() if digest in output} == set(commands)
    assert [shell.node(name)["state"] for name in ("node", "relay")] == ["trusted", "trusted"]
    assert {name for name, command in commands.items() if ran_from(command, release)} == old


ROWS = [
    (f"P{i}", f"{1 + i % 7},5", f"1.1{i:02}", f"CHF {5 * 2 ** (i % 3)}.00", 100 + i * i) for i in range(12)
]
# The release took the totals for an example, the masses for thousands and the prices for categories.
MISREAD = "id;size;mass;price;sales\n" + "".join(
    ";".join(map(str, row)) + "\n" for row in [*ROWS, ("Summe", "49", "13.266", "CHF 140.00", 1706)]
)
REGRESS = """[objective]
use = "regress"
data = "sales.csv"
target = "sales"
ignore = ["id"]
decimal = "."
[stop]
generations = 3
"""


def test_a_run_keeps_the_releases_reading_of_its_table(shell, release):
    old = {"PYTHONPATH": str(release)}
    shell.write("sales.csv", MISREAD)
    shell.write("run.toml", REGRESS)
    (first := shell.start("simulate", "run.toml", "--virtual", "--dir", "run", **old)).succeed()
    shell.start("export", "run", "-o", "old.json", **old).succeed()
    assert ran_from(first, release)

    (export := shell.start("export", "run", "-o", "new.json")).succeed()
    assert "A new run would refuse it" in export.err and "row 14 holds the totals" in export.err
    assert (shell.folder / "new.json").read_bytes() == (shell.folder / "old.json").read_bytes()
    shell.write("run.toml", REGRESS.replace("= 3", "= 5"))
    assert shell.json("simulate", "run.toml", "--virtual", "--dir", "run")["generation"] == 5
    assert "new stage" not in shell.run("fork", "run", "--at", 2, "--dir", "fork")
