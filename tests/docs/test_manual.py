"""Runs the commands of the README, the examples and the manual's code as they are written."""

import json
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from seedswarm.objectives import requirements
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.stopping import Stop
from seedswarm_cli.main import app
from support import ROOT, blocks, catchment, run_text

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").rglob("*.md")),
]
# test_plugins.py installs and runs the first, and test_water_network.py builds and runs the second.
BUILT = ("charges", "water_network")
# These need a data set, a download or a simulator.
HEAVY = ("hopper", "cheetah", "fashion", "tickets", "reviews", "swimmer")
EXAMPLES = [
    pytest.param(path, id=path.stem, marks=[pytest.mark.slow] * path.stem.startswith(HEAVY))
    for path in sorted((ROOT / "examples").rglob("*.toml"))
    if "[objective]" in path.read_text("utf-8") and path.stem not in BUILT
]


def commands(text):
    return [
        shlex.split(line, comments=True)[1:] for line in text.splitlines() if line.startswith("seedswarm ")
    ]


@pytest.mark.slow
@pytest.mark.skipif(not sys.prefix.startswith(str(ROOT)), reason="the demo would install a .venv")
def test_the_demo_solves_cartpole_with_four_nodes():
    shown = subprocess.run([ROOT / "scripts/demo"], capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"report: return +([\d.]+)", shown)[1]) >= 475
    digest = re.search(r"digest +(\w{12})", shown)[1]
    rows = re.findall(r"^  (anchor|node-\d) .* ([\d.]+) kB +([\d.]+) kB +(\w+)$", shown, re.MULTILINE)
    assert len(rows) == 5
    assert all(float(up) + float(down) < 30 and found == digest for _, up, down, found in rows)


def test_the_readmes_commands(shell):
    invite, server, outputs = None, None, {}
    for name, *words in commands("".join(blocks("README.md", "sh"))):
        if name == "serve":
            server = shell.start(name, *words, "--listen", shell.address, "--page", "127.0.0.1:0")
            (invite,) = shell.invites(server)
        else:
            outputs[name] = shell.run(name, *(invite if word == "INVITE" else word for word in words))
    assert float(re.search(r"worst error +([\d.]+)", outputs["simulate"])[1]) < 0.05
    served = server.succeed()
    assert float(re.search(r"worst error +([\d.]+)", served)[1]) < 0.05
    assert re.search(r"digest +(\w{64})", served)[1] in outputs["join"]
    assert "generation 200" in outputs["export"]
    (code,) = blocks("README.md", "python")
    exec(code, found := {})
    assert found["result"].fun < 1e-8


@pytest.mark.parametrize("path", EXAMPLES)
def test_an_example_runs(path):
    run = RunFile.read(path)
    if path.stem.startswith("fashion") and not run.local.named("data").path().exists():
        pytest.skip("needs Debian's dataset-fashion-mnist")
    if path.stem == "transistor" and not shutil.which("ngspice"):
        pytest.skip("needs ngspice")
    if requirements.extra(run.proposal, run.local) in ("torch", "lm"):
        pytest.importorskip("torch")
    solo = InProcessRun.of(run).run(Stop(generations=1))
    assert abs(solo.records[0].loss) < float("inf") or solo.problem.description.compares


@pytest.mark.slow
@pytest.mark.parametrize("name", ["lab", "volunteers"])
def test_a_scenarios_own_command(shell, name):
    (words,) = commands((ROOT / f"examples/scenarios/{name}.toml").read_text("utf-8").partition(":  ")[2])
    result = shell.json(*(ROOT / word if word.startswith("examples") else word for word in words))
    assert result["report"]["accuracy"] > 0.94
    assert [node["name"] for node in result["nodes"] if node["state"] == "banned"] == ["sleeper-1"]


@pytest.mark.slow
@pytest.mark.timeout(1500)
def test_the_catchment_is_calibrated_through_a_kit_and_every_loss_is_its_own_points(shell):
    found = catchment.calibrate(shell)
    assert found.reason.startswith("converged") and not found.wrong
    assert found.values == pytest.approx(catchment.TRUTH, rel=2e-3)


def test_the_manuals_liar(shell):
    shell.write("mine.py", blocks("docs/reference/scenarios.md", "python")[1])
    shell.write("run.toml", run_text(60, "population = 32, unit = 1"))
    result = json.loads(shell.run("simulate", "run.toml", "--virtual", "--liars", "1:mine.py:Shy", "--json"))
    assert sum(node.get("lies_told", 0) for node in result["nodes"]) > 0


@pytest.mark.xdist_group("torch")
def test_the_manuals_pytorch_objective(tmp_path):
    pytest.importorskip("torch")
    (tmp_path / "sine.py").write_text(blocks("docs/reference/pytorch.md", "python")[0], "utf-8")
    run = RunFile.parse(run_text(30, objective='use = "sine.py:Sine"'), tmp_path)
    records = InProcessRun.of(run).run(run.stop).records
    assert records[-1].loss < records[0].loss / 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_a_page_names_only_real_commands_options_and_links(page):
    text = page.read_text("utf-8")
    for name, rest in re.findall(
        r"(?:^|`)seedswarm ([a-z]+)([^`\n#]*)(?:`|$|#)",
        "\n".join([*blocks(page, "sh"), *re.findall("`seedswarm [^`]*[^`1]`", text)]),
        re.MULTILINE,
    ):
        known = {option for parameter in app.commands[name].params for option in parameter.opts}
        assert set(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", rest)) <= known, name
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
