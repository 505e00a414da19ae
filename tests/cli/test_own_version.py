"""The invitation installs the version that the owner runs."""

import json
import os
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import pytest

import seedswarm
from seedswarm.core.errors import UserError
from seedswarm_cli import invitation

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")

URL = "https://example.org/swarm.git"
PROJECT = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
# It builds a `seedswarm` that is only its `__init__.py`, and needs nothing from a registry.
BACKEND = """
import zipfile

def build_wheel(folder, config_settings=None, metadata_directory=None):
    name, info = "seedswarm-1-py3-none-any.whl", "seedswarm-1.dist-info/"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.write("seedswarm/__init__.py")
        wheel.writestr(info + "METADATA", "Metadata-Version: 2.1\\nName: seedswarm\\nVersion: 1\\n")
        wheel.writestr(info + "WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n")
        wheel.writestr(info + "entry_points.txt", "[console_scripts]\\nseedswarm = seedswarm:main\\n")
        wheel.writestr(info + "RECORD", "")
    return name
"""


class Checkout:
    def __init__(self, folder):
        self.folder, self.file = folder, folder / "seedswarm/__init__.py"
        self.file.parent.mkdir(parents=True)
        (folder / "pyproject.toml").write_text(PROJECT)
        (folder / "backend.py").write_text(BACKEND)
        self.git("init")

    def git(self, *words):
        who = "-c", "user.name=Ann", "-c", "user.email=ann@example.org"
        return subprocess.check_output(["git", *who, *words], cwd=self.folder, text=True).strip()

    def commit(self, says):
        self.file.write_text(f"def main(): print({says!r})\n")
        self.git("add", ".")
        self.git("commit", "-m", says)
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def checkout(tmp_path):
    return Checkout(tmp_path / "my checkout")


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Makes it seem that this seedswarm came from a checkout, with what an installer has noted of that."""

    def install(checkout, **noted):
        (info := tmp_path / "seedswarm-1.dist-info").mkdir(exist_ok=True)
        (info / "direct_url.json").write_text(json.dumps({"url": checkout.folder.as_uri(), **noted}))
        shutil.copytree(checkout.file.parent, tmp_path / "seedswarm", dirs_exist_ok=True)
        monkeypatch.setattr(metadata, "distribution", lambda name: metadata.PathDistribution(info))
        monkeypatch.setattr(seedswarm, "__file__", str(tmp_path / "seedswarm/__init__.py"))

    return install


@pytest.mark.parametrize("url", [URL, "git@example.org:lab/swarm.git"])
def test_a_git_url_is_pinned_to_the_commit_that_was_installed(checkout, install, url, caplog):
    first = checkout.commit("first")
    install(checkout, dir_info={})
    assert invitation.check_source(url).endswith(f"swarm.git@{first}")
    install(checkout, vcs_info={"vcs": "git", "commit_id": first})
    checkout.commit("second")
    assert invitation.check_source(url).endswith(f"swarm.git@{first}")
    assert not caplog.text


@pytest.mark.parametrize("noted", [{"archive_info": {}}, {"dir_info": {}}])
def test_the_owner_must_name_a_commit_that_is_not_known(checkout, install, noted):
    checkout.commit("first")
    install(checkout, **noted)
    checkout.commit("second")
    with pytest.raises(UserError, match="@COMMIT"):
        invitation.check_source(URL)
    assert invitation.check_source(f"{URL}@v1").endswith(f"{URL}@v1")


def test_the_owner_is_told_of_what_volunteers_could_not_fetch(checkout, install, caplog):
    checkout.commit("first")
    checkout.git("remote", "add", "origin", URL)
    checkout.git("update-ref", "refs/remotes/origin/main", "HEAD")
    checkout.commit("second")
    checkout.file.write_text("edited = 1")
    install(checkout, dir_info={})
    invitation.check_source(URL)
    assert "not committed" in caplog.text and "push" in caplog.text


def test_a_wheel_of_another_version_is_refused():
    own = f"dist/seedswarm-{seedswarm.__version__}-py3-none-any.whl"
    assert invitation.check_source(own) == own
    with pytest.raises(UserError, match=r"is version 0\.0\.1"):
        invitation.check_source("dist/seedswarm-0.0.1-py3-none-any.whl")


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["uv tool install", "-m venv"])
def test_each_new_line_replaces_what_the_last_installed(tmp_path, checkout, install, installer):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    if sys.platform == "win32" or not shutil.which("uv", path=path):
        pytest.skip("needs uv and sh")
    env = {"HOME": str(tmp_path), "PATH": path, "UV_PYTHON_DOWNLOADS": "never"}
    url, lines = checkout.folder.as_uri().replace("file://", "file://localhost"), {}
    for says in ("first", "second"):
        checkout.commit(says)
        install(checkout, dir_info={})
        package, _ = invitation._package(invitation.check_source(url), "")
        paragraphs = invitation._instructions("Paste", package, []).split("\n\n")
        lines[says] = next(each for each in paragraphs if installer in each)
    checkout.commit("later")
    for says in ("first", "second", "first"):
        printed = subprocess.check_output(["sh", "-ec", lines[says]], cwd=tmp_path, env=env, text=True)
        assert printed.split()[-1] == says
