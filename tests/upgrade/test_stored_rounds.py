"""A run of `cma` that 0.3.0 began, whose steps and rounds had no stencils."""

import csv
import shutil
import zipfile

from support import ROOT, shorten_roll_call


def test_its_points_are_listed_as_they_were_and_the_new_search_goes_on(shell):
    with zipfile.ZipFile(ROOT / "tests/released/0.3.0-cma.zip") as archive:
        archive.extractall(shell.folder / "released")
    shutil.copytree(shell.folder / "released/cma", shell.folder, dirs_exist_ok=True)
    for file, *words in (("last.npy",), ("best.npy", "--best")):
        shell.run("export", "run", "-o", f"new-{file}", *words)
        assert (shell.folder / f"new-{file}").read_bytes() == (shell.folder / file).read_bytes()
    shell.run("history", "run", "--points", "-o", "new.csv")
    old, new = (
        list(csv.reader((shell.folder / name).read_text().splitlines())) for name in ("points.csv", "new.csv")
    )
    assert len(old) > 100 and [row[:-1] for row in new] == old
    before = shell.status()["loss"]
    shell.write("run.toml", (shell.folder / "run.toml").read_text().replace("30", "150"))
    shorten_roll_call(shell)
    shell.serve().succeed()
    assert shell.status()["generation"] == 150 and shell.status()["loss"] <= before
    assert "the replay matches" in shell.run("verify", "run")
