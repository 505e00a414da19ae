import json
import re
import shutil
import sys
import zipfile

import pytest

from seedswarm.core.errors import UserError
from seedswarm.kits.pack import Packer
from seedswarm.kits.unpack import Kit
from seedswarm.objectives.local import Local
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from support import ROOT, alone, refusal, run_text
from support.sandboxes import AS_NEEDED

OBJECTIVE = """
import numpy as np
from pieces.shape import distance

print("the code ran", flush=True)

class Fit:
    local = ("data",)

    def __init__(self, data):
        self.goal = np.loadtxt(data)

    def initial(self, seed):
        return np.zeros(3)

    def loss(self, params, sample):
        return distance(params, self.goal)
"""
RUN = run_text(8, objective='use = "fit.py:Fit", data = "../goal.txt"')


def as_in_genesis(description):
    return description.model_copy(update={"geometry": None, "layout": None})


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / "project"
    (folder / "pieces").mkdir(parents=True)
    (folder / "fit.py").write_text(OBJECTIVE)
    (folder / "pieces/shape.py").write_text(
        "from .units import UNIT\ndistance = lambda a, b: UNIT * sum((a - b) ** 2)\n"
    )
    (folder / "pieces/units.py").write_text("UNIT = 1\n")
    (folder / "private.py").write_text("PASSWORD = 1\n")
    (folder / "run.toml").write_text(RUN)
    (tmp_path / "goal.txt").write_text("1 2 3\n")
    yield folder
    for name in [name for name in sys.modules if name.partition(".")[0] == "pieces"]:
        del sys.modules[name]


def pack(run, output, *includes):
    Packer(RunFile.read(run), run.parent, includes).write(output)
    return output


def genesis(path):
    run = RunFile.read(path)
    return run.genesis(build(run.proposal, run.local).description).contents


def edited(kit, change):
    with zipfile.ZipFile(kit) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    change(files)
    with zipfile.ZipFile(kit, "w") as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return kit


def with_manifest(**fields):
    return lambda files: files.update({"kit.json": json.dumps(json.loads(files["kit.json"]) | fields)})


def test_a_kit_holds_the_code_that_is_imported_the_data_and_the_requirements(project, tmp_path):
    kit = Kit.unpack(pack(project / "run.toml", tmp_path / "run.kit"), tmp_path)
    assert kit.files() == ["_data/goal.txt", "fit.py", "pieces/shape.py", "pieces/units.py"]
    assert kit.requirements.read_text() == f"numpy=={sys.modules['numpy'].__version__}\n"
    run = genesis(project / "run.toml")
    kit.check(run)
    (tmp_path / "goal.txt").unlink()
    assert as_in_genesis(build(run, kit.local).description) == run.description


def test_windows_line_ends_make_no_other_objective(project, tmp_path):
    def windows(files):
        for name in [name for name in files if name.endswith(".py")]:
            files[name] = b"\xef\xbb\xbf" + b"\r\n".join([*files[name].splitlines(), b""])

    kit = Kit.unpack(edited(pack(project / "run.toml", tmp_path / "run.kit"), windows), tmp_path)
    run = genesis(project / "run.toml")
    assert as_in_genesis(build(run, kit.local).description) == run.description


@pytest.mark.parametrize("name", ["fit.py", "pieces/units.py"])
def test_changed_code_is_refused_before_it_runs(project, tmp_path, name):
    def spoil(files):
        files[f"files/{name}"] += b"raise SystemExit\n"

    kit = Kit.unpack(edited(pack(project / "run.toml", tmp_path / "run.kit"), spoil), tmp_path)
    with pytest.raises(UserError, match="kit is not this run's"):
        kit.check(genesis(project / "run.toml"))


@pytest.mark.parametrize(
    "change",
    [
        lambda files: files.update({"files/../../escaped.txt": b""}),
        lambda files: files.update({"files\\..\\..\\escaped.txt": b""}),
        with_manifest(objective="../fit.py:Fit"),
        with_manifest(objective="C:\\fit.py:Fit"),
        with_manifest(values={"data": "/goal.txt"}),
        with_manifest(values={"data": "~/goal.txt"}),
        with_manifest(values={"files": "a '.'./'.'./node.key"}),
        with_manifest(values={"program": 'awk -f "../a b.awk"'}),
    ],
)
def test_paths_stay_inside_the_kit(project, tmp_path, change):
    (home := tmp_path / "home").mkdir()
    with pytest.raises(UserError, match="points outside it"):
        Kit.unpack(edited(pack(project / "run.toml", tmp_path / "run.kit"), change), home)
    assert not list(home.iterdir())


def test_a_damaged_or_newer_kit_is_refused_and_leaves_nothing(project, tmp_path):
    (home := tmp_path / "home").mkdir()
    path = pack(project / "run.toml", tmp_path / "run.kit")
    whole, files = path.read_bytes(), Kit.unpack(path, tmp_path).files()
    refused = 0
    for at in range(0, len(whole), 7):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(data)
            try:
                kit = Kit.unpack(path, home)
                assert set(kit.files()) <= set(files)
                shutil.rmtree(kit.folder)
            except UserError:
                refused += 1
            assert not list(home.iterdir())
    assert refused > len(whole) // 7
    path.write_bytes(whole)
    with pytest.raises(UserError, match=r"format 2.*upgrade"):
        Kit.unpack(edited(path, with_manifest(format=2)), home)


def test_bytecode_is_neither_packed_nor_unpacked(project, tmp_path):
    (project / "pieces/__pycache__").mkdir()
    (project / "pieces/__pycache__/units.cpython-311.pyc").write_bytes(b"")
    path = pack(project / "run.toml", tmp_path / "run.kit", project / "pieces")
    assert len(Kit.unpack(path, tmp_path).files()) == 4
    with pytest.raises(UserError, match="in place of the source"):
        Kit.unpack(edited(path, lambda files: files.update({"files/__pycache__/x.pyc": b""})), tmp_path)


def test_a_key_is_never_packed(project, tmp_path):
    (project / "pieces/run.key").write_text("secret")
    with pytest.raises(UserError, match="secret key"):
        pack(project / "run.toml", tmp_path / "run.kit", project / "pieces")
    assert not (tmp_path / "run.kit").exists()


def test_a_program_travels_with_its_script(tmp_path):
    path = ROOT / "examples/filter.toml"
    kit, run = Kit.unpack(pack(path, tmp_path / "filter.kit"), tmp_path), genesis(path)
    assert kit.files() == ["filter.awk"]
    problem = build(run, kit.local)
    assert problem.objective.loss(problem.space.start, 0) > 0


def test_a_changed_neighbour_is_a_different_objective(project, tmp_path):
    run = genesis(project / "run.toml")
    (project / "pieces/units.py").write_text("UNIT = 2\n")
    local = Local().updated("project/fit.py:Fit", {"data": "goal.txt"}, tmp_path)
    with pytest.raises(UserError, match="the objective's code"):
        build(run, local)


def test_join_asks_before_it_runs_a_kit(shell, project):
    assert "--kit run.kit" in shell.run("pack", "project/run.toml")
    server = shell.start(
        "serve", "project/run.toml", "--dir", "run", "--listen", shell.address, "--no-page", "--wait-for", 1
    )
    (invite,), kit = shell.invites(server), ("--kit", "run.kit", *AS_NEEDED)
    silent = shell.join(invite, "a", *kit)
    assert "add --yes" in refusal(silent)
    assert ("in no sandbox" if AS_NEEDED else "cannot use the network") in silent.err
    assert "pieces/units.py" in silent.err
    assert "the code ran" not in silent.err

    answering = (
        sys.executable,
        "-c",
        "import subprocess, sys; subprocess.run(sys.argv[1:], input=b'yes', check=True)",
    )
    digest = alone(RUN, project)[1]
    assert digest in (agreed := shell.join(invite, "a", *kit, prefix=answering)).succeed()
    assert "the code ran" in agreed.err and digest in server.succeed()


def test_a_kit_of_a_built_in_objective_requires_the_packages_of_its_extra(tmp_path):
    kit = Kit.unpack(pack(ROOT / "examples/plants.toml", tmp_path / "plants.kit"), tmp_path)
    names = [re.split("[<>]", line)[0] for line in kit.requirements.read_text().split()]
    assert names == ["defusedxml", "openpyxl", "pandas", "pyarrow"]
