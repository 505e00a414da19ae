"""A fit that a release wrote, with a choice, failures and error bars. Beside it lies what that release exported."""

import json
import shutil
import sys

import pytest

from support import ROOT, shorten_roll_call

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="its kit needs a sandbox")


@pytest.fixture(params=sorted((ROOT / "tests/released").glob("*-fit.zip")), ids=lambda path: path.stem)
def best(request, shell):
    shutil.unpack_archive(request.param, shell.folder)
    shorten_roll_call(shell)
    return json.loads((shell.folder / "best.json").read_text())


def test_it_gives_the_same_answer_points_and_replay(shell, best):
    summary = shell.status()
    assert summary["best"]["stderr"] == best["stderr"] and best["stderr"]["gain"] > 0
    assert summary["best"]["values"]["law"] == best["law"] == "square"
    own = "--set", "program=python3 fit.py", "--set", "files=observed.txt"
    assert summary["digest"] in shell.run("verify", "run.seeds", *own)
    points = shell.run("history", "run", "--points", *own)
    assert points == (shell.folder / "points.csv").read_text("utf-8-sig") and "KeyError" in points


def test_it_goes_on_with_its_member_and_its_kit(shell, best):
    shell.write("run.toml", (shell.folder / "run.toml").read_text().replace("= 40", "= 42"))
    server = shell.serve("--wait-for", 1)
    joined = shell.join(shell.invites(server)[0], "node", "--kit", "run.kit", "--yes").succeed()
    server.succeed()
    summary = shell.status()
    assert summary["generation"] == 42 and summary["digest"] in joined
    assert summary["best"]["values"]["gain"] == pytest.approx(best["gain"], rel=1e-4)
