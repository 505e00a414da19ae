"""The runner of the benchmarks, and what it expects of each."""

import ast
import re
import subprocess
import sys
import tomllib

import pytest
from click.testing import CliRunner

from benchmarks import runner
from benchmarks.shared.paths import ROOT
from benchmarks.shared.targets import require

BENCHMARKS = runner.catalogue()
# Importing these takes many seconds.
HEAVY = "lm", "torch", "rivals"


def test_the_list_has_every_benchmark_and_imports_none():
    command = [sys.executable, "-X", "importtime", "-m", "benchmarks"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    files = [path for group in runner.GROUPS for path in (runner.FOLDER / group).glob("*.py")]
    names = [path.stem.replace("_", "-") for path in files if path.stem != "__init__"]
    assert sorted(re.findall(r"^[* ] ([a-z-]+) +[A-Z]", done.stdout, re.MULTILINE)) == sorted(names)
    assert "* chaos " in done.stdout and "  audits " in done.stdout
    assert "numpy" not in done.stderr and "seedswarm" not in done.stderr


def test_an_unknown_name_gets_the_nearest():
    with pytest.raises(SystemExit, match=r"no benchmark is named 'trafic'\. Did you mean traffic\?"):
        runner.main(["trafic"])


def test_a_missing_package_gets_the_line_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "mujoco", None)
    with pytest.raises(SystemExit, match=r"policies needs mujoco.*scripts/setup mujoco$"):
        runner.main(["policies"])


def test_a_benchmark_runs_with_its_options():
    command = [sys.executable, "-m", "benchmarks", "easy-problems", "--problems", "2"]
    assert subprocess.check_output(command, cwd=ROOT, text=True).count("2 of 2 solved") == 2


def test_a_part_runs_alone_with_the_options_that_it_names(monkeypatch):
    from benchmarks.network import browsers

    calls = []

    def visits():
        calls.append("visits")

    def long_stay(seconds):
        calls.append(seconds)

    monkeypatch.setattr(browsers, "PARTS", [visits, long_stay])
    for words in (["--part", "long-stay", "--seconds", "3"], []):
        assert CliRunner().invoke(BENCHMARKS["browsers"].command(), words).exit_code == 0
    assert calls == [3, "visits", 120]


def test_a_missed_target_fails_and_is_named():
    require(speed=True)
    with pytest.raises(SystemExit, match=r"missed the target: peak memory$"):
        require(speed=True, peak_memory=False)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] if each.field("Extra") in HEAVY else [])
        for name, each in BENCHMARKS.items()
    ],
)
def test_a_benchmark_answers_help(name):
    if missing := BENCHMARKS[name].missing():
        pytest.skip(f"it needs {missing}")
    result = CliRunner().invoke(BENCHMARKS[name].command(), ["--help"])
    assert result.exit_code == 0 and "Usage:" in result.output


def test_no_benchmark_imports_another():
    modules = {f"benchmarks.{each.group}.{each.path.stem}" for each in BENCHMARKS.values()}
    for path in runner.FOLDER.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom):
                assert not modules & {node.module, *(f"{node.module}.{each.name}" for each in node.names)}, (
                    path
                )


def test_each_extra_exists():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    named = {each.field("Extra") for each in BENCHMARKS.values()} - {""}
    assert named == set(runner.EXTRAS) <= set(project["optional-dependencies"])


def test_each_benchmark_is_in_the_manual():
    """So each backs a figure there, or is listed with its target."""
    page = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert set(re.findall(r"scripts/bench ([a-z][a-z-]*)", page)) == set(BENCHMARKS)
