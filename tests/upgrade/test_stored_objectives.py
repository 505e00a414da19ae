"""Stages whose digests or keys an earlier release found in a way that has since changed."""

import shutil

import pytest

from seedswarm.core.errors import UserError
from seedswarm.objectives import loading
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.store import Store
from seedswarm.util import files
from support import ROOT, refusal, shorten_roll_call
from support.sandboxes import AS_NEEDED
from support.staging import Run

READER = """
import numpy as np
class Reader:
    local = ("data",)
    def __init__(self, data): pass
    def initial(self, seed): return np.zeros(2)
    def loss(self, x, sample): return float(((x - 1) ** 2).sum())
"""
# What release 0.1.0 made of the owner's folder below.
RELEASED_DIGEST = "8741d163dae447d013c4240f9d9f9e85d97f0a368ceb8f03add5e1571322ad13"


def test_explorers_files_change_no_digest_and_a_run_that_counted_them_is_amended(tmp_path, monkeypatch):
    (tmp_path / "reader.py").write_text(READER)
    data = {"owner/cats/1": 1, "owner/cats/Thumbs.db": 2, "owner/desktop.ini": 3}
    data |= {"same/cats/1": 1, "same/cats/thumbs.db": 4}
    for name, number in data.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(str(number))
    assert files.digest_path(tmp_path / "owner") == files.digest_path(tmp_path / "same")

    run, objective = Run(tmp_path), 'use = "reader.py:Reader"\ndata = "owner"'
    with monkeypatch.context() as released:
        released.setattr(loading, "digest_path", lambda path: RELEASED_DIGEST)
        parameters = run.found(objective=objective).train(3)
    # That release kept no profile.
    run.stored(lambda store: store.set_notes(profile=""))
    assert run.amend(objective=objective).changes == ["the content of `data` (owner) changed"]
    run.train(2)
    assert run.exported(3).tobytes() == parameters.tobytes()


def unpack(shell, archive, name):
    shutil.unpack_archive(ROOT / "tests/released" / archive, shell.folder / "released")
    shutil.copytree(shell.folder / "released" / name, shell.folder, dirs_exist_ok=True)
    shorten_roll_call(shell)
    return (shell.folder / "run.toml").read_text()


@pytest.mark.parametrize("name", ["legacy", "totals", "fork"])
def test_a_run_with_a_retired_key_or_a_table_that_is_now_refused_exports_the_same_and_goes_on(shell, name):
    text = unpack(shell, "0.3.0-retired-keys.zip", name)
    table = () if name == "fork" else ("--set", "data=table.csv")
    for file in shell.folder.glob("last.*"):
        shell.run("export", "run", "-o", f"new-{file.name}", *table)
        assert (shell.folder / f"new-{file.name}").read_bytes() == file.read_bytes()
    shell.write("run.toml", text.replace("generations = 4", "generations = 8"))
    shell.serve().succeed()
    assert shell.status()["generation"] == 8
    assert "the replay matches" in shell.run("verify", "run")
    with Store.existing(shell.folder / "run") as store:
        assert not store.amendments()
    if table:
        run = RunFile.parse(text.replace("legacy = true", ""), shell.folder)
        with pytest.raises(UserError, match=r"table\.csv"):
            build(run.proposal, run.local)


@pytest.mark.parametrize("name", ["source", pytest.param("plain", marks=pytest.mark.slow)])
def test_a_run_that_began_on_0_3_0_exports_the_same_goes_on_and_notices_an_edit(shell, name):
    unpack(shell, "0.3.0-commands.zip", name)
    # The folder was made elsewhere, and learns its new place when it is served.
    assert "finished, reached 4 generations" in shell.serve().succeed()
    for file, *words in (("last.npy",), ("last.json",), ("best.npy", "--best")):
        shell.run("export", "run", "-o", f"new-{file}", *words)
        assert (shell.folder / f"new-{file}").read_bytes() == (shell.folder / file).read_bytes()

    text, before = (shell.folder / "run.toml").read_text(), shell.status()
    shell.write("run.toml", text.replace("= 4", "= 8"))
    server = shell.serve("--wait-for", 1)
    shell.join(shell.invites(server)[0], "node", "--kit", "run.kit", *AS_NEEDED, "--yes").succeed()
    server.succeed()
    assert "node joined (trusted)" in server.err
    assert (shell.status()["generation"], shell.status()["stages"]) == (8, [])
    assert shell.status()["loss"] < before["loss"]

    shell.write("fit.awk", (shell.folder / "fit.awk").read_text().replace("+ 1", "+ 1000"))
    shell.write("run.toml", text.replace("= 4", "= 12"))
    assert "Add --amend" in refusal(shell.serve())
    shell.serve("--amend").succeed()
    assert shell.status()["best"]["loss"] >= 1000
    shell.write("fit.awk", (shell.folder / "fit.awk").read_text().replace("+ 1000", "+ 2000"))
    assert "the program's files (fit.awk) changed" in refusal(shell.serve())


def test_a_0_3_0_program_that_needs_an_unlisted_file_is_not_evaluated_without_it(shell):
    unpack(shell, "0.3.0-commands.zip", "plain")
    shell.write("obs.txt", "3")
    shell.write("fit.awk", '{ getline observed < "obs.txt"; print observed }')
    assert 'files = ["obs.txt"]' in refusal(shell.start("evaluate", "run", "--set", "program=awk -f fit.awk"))
