"""`serve --browser` and `invite --link`: what they refuse, and the runtime that they fetch."""

import json
import os
import shutil
import urllib.error
import urllib.request
import zipfile

import pytest

from benchmarks.shared.commands import free_address, wait_for
from seedswarm.core.errors import UserError
from seedswarm.kits.pack import Packer
from seedswarm.objectives import requirements
from seedswarm.runs.runfile import RunFile
from seedswarm_node.browser import bundle, runtime
from support import ROOT, refusal, run_text
from support.sandboxes import needs_sandbox

PROGRAM = 'use = "command", parameters = { x = { min = 0, max = 1 } }, program = '


def lacking(folder, objective, code="", top=""):
    (folder / "own.py").write_text(code)
    (folder / "beside.py").write_text("import numpy, pandas")
    run = RunFile.parse(run_text(objective=objective, top=top), folder)
    return ", ".join(sorted(requirements.in_tab(run.proposal, run.local).lacking))


@pytest.mark.parametrize(
    ("code", "lacks"),
    [
        ("import numpy.linalg, math, seedswarm, gymnasium", ""),
        ("from scipy.integrate import odeint", "the module scipy"),
        ("import beside", "the module pandas"),
        ("import subprocess", "processes (for the module subprocess)"),
        ("class Own:\n    def loss(self):\n        import torch", "the module torch"),
        ("class Own:\n    def report(self):\n        import matplotlib", ""),
        ("try:\n    import numba\nexcept ImportError:\n    pass", ""),
        ("try:\n    import jax\nexcept ImportError:\n    import scipy", "the module scipy"),
        ("try:\n    import jax\nexcept KeyError:\n    pass", "the module jax"),
        ('if __name__ == "__main__":\n    import matplotlib', ""),
        ("def broken(:", ""),
    ],
)
def test_what_a_browser_lacks_for_some_code(tmp_path, code, lacks):
    assert lacking(tmp_path, 'use = "own.py:Own"', code) == lacks


@pytest.mark.parametrize(
    ("objective", "lacks"),
    [
        ('use = "sphere"', ""),
        ('use = "gym", env = "Pendulum-v1"', ""),
        ('use = "gym", env = "Hopper-v5"', "the module mujoco"),
        ('use = "gym", env = "LunarLander-v3"', "the module Box2D"),
        ('use = "gym", env = "Own-v0", register = "beside.py"', "the module pandas"),
        ('use = "classify", data = "a.npz"', ""),
        ('use = "regress", data = "a.csv", target = "y"', "pandas (data in .npz does without)"),
        ('use = "causal_lm", model = "m", data = "d.jsonl"', "the module torch, the module transformers"),
        (f'{PROGRAM}"model.wasm in.txt"', ""),
        (f'{PROGRAM}"python3 own.py"', "native programs"),
        ('use = "charges"', "the plug-in charges"),
    ],
)
def test_what_a_browser_lacks_for_other_objectives(tmp_path, objective, lacks):
    assert lacking(tmp_path, objective) == lacks


def test_serve_refuses_before_it_makes_a_folder(shell):
    shell.write("own.py", "import scipy")
    shell.write("run.toml", run_text(objective='use = "own.py:Own"'))
    assert "a browser lacks the module scipy" in refusal(shell.serve("--browser", "--page", free_address()))
    assert "leave out --no-page" in refusal(shell.serve("--browser"))
    assert "not the address of a page" in refusal(
        shell.serve("--page", free_address(), "--page-url", "example.org")
    )
    assert not (shell.folder / "run").exists()
    shell.write("own.py", "class Own:\n    def __init__(self):\n        1 / 0")
    assert "ZeroDivisionError" in refusal(shell.serve("--browser", "--page", free_address()))


@pytest.mark.slow
@needs_sandbox
def test_code_that_reads_a_file_beside_it_is_refused_until_a_kit_includes_that(shell, owner):
    read = "float(__import__('pathlib').Path(__file__).with_name('side.txt').read_text())"
    shell.write("own.py", f"class Own:\n    initial = lambda *_: [1.0]\n    loss = lambda *_: {read}")
    shell.write("side.txt", "1.5")
    shell.write("run.toml", run_text(None, objective='use = "own.py:Own"'))
    said = refusal(shell.serve("--browser", "--page", owner.page))
    assert "side.txt" in said and "pack --include" in said
    shell.run("pack", "run.toml", "--include", "side.txt")
    server = owner.serve("--kit", "run.kit")
    assert "  own.py\n  side.txt\n" in server.err
    shell.join(shell.invites(server)[0], "node", "--kit", f"http://{owner.page}/kit", "--yes")
    wait_for(lambda: shell.node("node").get("evaluations"))


def test_the_kit_that_serve_packs_has_only_the_files_that_it_names(shell, owner):
    shell.write("own.py", "class Own:\n    initial = lambda *_: [1.0]\n    loss = max")
    shell.write("requirements.txt", "--index-url https://user:secret@private.example")
    shell.write("notes.txt", "secret")
    shell.write("run.toml", run_text(objective='use = "own.py:Own"'))
    assert "can download these files:\n  own.py\n" in owner.serve("--no-anchor").err
    with zipfile.ZipFile(shell.folder / "run/browser/run.kit") as kit:
        assert b"secret" not in b"".join(map(kit.read, kit.namelist()))


def test_a_run_without_browser_has_no_link_and_no_socket(shell):
    shell.write("run.toml", run_text(None))
    shell.invites(shell.serve("--page", page := free_address(), "--no-anchor"))
    for words, said in {
        ("--link",): "with --browser first",
        ("--link", "--anchor"): "never an anchor's",
        ("--link", "--trusted"): "never an anchor's",
        ("--publish",): "add --link",
    }.items():
        assert said in refusal(shell.start("invite", "run", *words))
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for route, said in {"join": b"no volunteers in browsers", "swarm": b"404", "offer.json": b"404"}.items():
        with pytest.raises(urllib.error.HTTPError) as error:
            opener.open(f"http://{page}/{route}")
        assert said in error.value.read()


def test_the_same_files_give_the_same_kit_and_bundle(tmp_path):
    """Or every tab would be asked about new code, and download it, after each restart."""
    digests = []
    for number in range(2):
        (folder := tmp_path / str(number)).mkdir()
        (folder / "own.py").write_text("class Own:\n    initial = lambda *_: [1.0]\n    loss = max")
        (folder / "run.toml").write_text(run_text(objective='use = "own.py:Own"'))
        os.utime(folder / "own.py", (1e9 * (number + 1),) * 2)
        Packer(RunFile.read(folder / "run.toml"), folder, []).write(folder / "run.kit")
        downloads = bundle.build(folder, ["gymnasium"]).downloads
        digests.append([(folder / "run.kit").read_bytes(), *(each.digest for each in downloads.values())])
    assert digests[0] == digests[1]
    assert sum(each.size for each in downloads.values()) < 14_000_000


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A copy of the runtime's cache, in use in its place."""
    folder = runtime.fetched()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return shutil.copytree(folder, tmp_path / "seedswarm" / folder.name)


def test_a_sound_cache_needs_no_network_and_a_changed_one_is_not_served(cache, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    assert runtime.fetched() == cache
    (cache / runtime.MODULES / "@noble/ed25519/index.js").write_text("changed")
    with pytest.raises(UserError, match=f"cannot fetch Python for browsers: pip said: .* copy {cache}"):
        runtime.fetched()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("pins", "said"), [(runtime.SCRIPTS, "its pinned digest"), (runtime.WHEELS, "pip said")]
)
def test_a_download_with_another_digest_is_refused(cache, monkeypatch, pins, said):
    monkeypatch.setitem(pins, list(pins)[-1], "0" * 64)
    with pytest.raises(UserError, match=said):
        runtime.fetched()


def test_the_types_are_those_of_the_pinned_packages():
    typed = json.loads((ROOT / "package.json").read_text())["devDependencies"]
    assert {f"{name}@{version}" for name, version in typed.items()} >= runtime.SCRIPTS.keys()
