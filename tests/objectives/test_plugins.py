import shutil
import subprocess
import sys

import pytest

from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import UserError
from seedswarm.objectives.local import Local
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from support import ROOT

RUN = RunFile.read(ROOT / "examples/plugin/charges.toml")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(ROOT / "examples/plugin", folder / "source")
    offline = [
        "--no-index",
        "--no-build-isolation",
        "--no-deps",
        "--no-cache-dir",
        "--disable-pip-version-check",
    ]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", *offline, "--target", folder / "site", source],
        check=True,
    )
    return folder / "site"


@pytest.fixture
def site(installed, tmp_path, monkeypatch):
    """A copy of the installation, on the path."""
    monkeypatch.syspath_prepend(shutil.copytree(installed, tmp_path / "site"))
    yield tmp_path / "site"
    sys.modules.pop("seedswarm_charges", None)


def edit(site, name, old, new):
    (path,) = site.glob(f"*.dist-info/{name}")
    path.write_text(path.read_text().replace(old, new))


def test_an_installed_objective_runs(site):
    assert InProcessRun.of(RUN).run(RUN.stop).records[-1].loss == pytest.approx(49.16525, abs=0.01)


def test_without_the_package_the_name_is_refused():
    with pytest.raises(UserError, match=r"'charges' is not an objective.*install the plug-in"):
        build(RUN.proposal, RUN.local)


def test_a_name_selects_an_entry_point_and_never_a_module(site):
    with pytest.raises(UserError, match="ackley, charges or"):
        build(Proposal(name="hostile", seed=0, use="seedswarm_charges", keys={}), Local())
    assert "seedswarm_charges" not in sys.modules


def test_another_version_is_refused(site):
    contents = InProcessRun.of(RUN).search.genesis.contents
    edit(site, "METADATA", "Version: 1.0", "Version: 1.1")
    with pytest.raises(UserError, match="differs from the run in the plug-in's version"):
        build(contents, Local())


def test_a_plug_in_cannot_replace_a_built_in(site):
    edit(site, "entry_points.txt", "charges =", "sphere =")
    run = RunFile.parse('objective = { use = "sphere" }')
    assert type(build(run.proposal, run.local).objective).__name__ == "Sphere"


def test_two_packages_with_one_name_are_not_chosen_between(site, installed):
    edit(site, "METADATA", "Name: seedswarm-charges", "Name: rival")
    next(site.glob("*.dist-info")).rename(site / "rival-1.0.dist-info")
    shutil.copytree(installed, site, dirs_exist_ok=True)
    with pytest.raises(UserError, match=r"offered by rival and seedswarm.charges"):
        build(RUN.proposal, RUN.local)


def test_a_broken_plug_in_is_explained(site):
    (site / "seedswarm_charges.py").write_text("import no_such_module")
    with pytest.raises(UserError, match=r"no_such_module.*seedswarm_charges\.py, line 1"):
        build(RUN.proposal, RUN.local)
