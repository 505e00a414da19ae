"""Checks the tables of the manual's reference against the code: no key is missing or made up, and defaults are true.

A default that is one piece of code, such as `0.1`, must be the real value, as must "none" and "required". Any other
words must stand for a default that the code works out.
"""

import ast
import inspect
import json
import re
import subprocess
import sys
import tomllib
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import seedswarm
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders import DECODERS
from seedswarm.core.wire.trust_settings import Trust
from seedswarm.objectives.builtin import BUILT_IN
from seedswarm.objectives.naming import ERROR_BAR_KEYS
from seedswarm.objectives.ranges import Range
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile, _TopLevel
from seedswarm.search.stopping import Stop
from support import ROOT

REFERENCE = ROOT / "docs/reference"
REQUIRED = inspect.Parameter.empty
# Where each built-in objective's keys are listed. The test functions share a table.
OBJECTIVE_TABLES = dict.fromkeys(BUILT_IN, ("objectives", "Test functions")) | {
    "command": ("programs", "Keys"),
    "classify": ("tables", "Keys"),
    "regress": ("tables", "Keys"),
    "gym": ("gym", "Keys"),
    "causal_lm": ("language-models", "Keys"),
}


def section(page, heading):
    """A page's text from one heading to the next."""
    text = (REFERENCE / f"{page}.md").read_text("utf-8")
    return re.search(rf"^#+ {re.escape(heading)}\n(.*?)(?=^##+ |\Z)", text, re.MULTILINE | re.DOTALL)[1]


def listed(page, heading, first_column="key"):
    """Each name in the first column of a section's tables, with the cell beside it."""
    tables = re.findall(
        rf"^\| {first_column} \|.*\n\|[-|]+\n((?:\|.*\n)+)", section(page, heading), re.MULTILINE
    )
    rows = [line[2:-2].split(" | ") for table in tables for line in table.splitlines()]
    return {name: row[1] for row in rows for name in re.findall(r'`"?(\w+)', row[0])}


def block(page, language, heading):
    return re.search(rf"```{language}\n(.*?)```", section(page, heading), re.DOTALL)[1]


def stated(cell):
    """The value that a cell gives as a default, in TOML or Python, or None if it gives none."""
    if cell == "required":
        return REQUIRED
    if not re.fullmatch(r"`[^`]+`", cell) or cell == "`s`":
        return None
    if cell in ("`true`", "`false`"):
        return cell == "`true`"
    return ast.literal_eval(cell.strip("`"))


def defaults(page, heading, first_column="key"):
    return {name: stated(cell) for name, cell in listed(page, heading, first_column).items()}


def model_defaults(model):
    return {
        name: REQUIRED if each.is_required() else each.default for name, each in model.model_fields.items()
    }


def constructor_defaults(use):
    """Read from the source, since importing the language models takes a long time."""
    module = BUILT_IN[use].factory.partition(":")[0]
    tree = ast.parse(Path(find_spec(f"seedswarm.objectives.builtin.{module}").origin).read_text("utf-8"))
    keys = next(node for node in ast.walk(tree) if getattr(node, "name", "") == "__init__").args
    pairs = zip(keys.kwonlyargs, keys.kw_defaults, strict=True)
    return {key.arg: ast.literal_eval(default) if default else REQUIRED for key, default in pairs}


def test_the_list_of_commands_is_that_of_their_help():
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/manual.py", "--check"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


def test_the_overview_names_every_command():
    text = (REFERENCE / "commands.md").read_text("utf-8")
    assert set(re.findall(r"\[`(\w+)`\]\(#\1\)", text)) == set(
        re.findall(r"^### `(\w+)`", text, re.MULTILINE)
    )


def test_the_top_level():
    tables = set(re.findall(r"^\| \[`\[(\w+)\]`\]", section("run-file", "Top-level keys"), re.MULTILINE))
    real = model_defaults(_TopLevel)
    assert tables == {name for name, default in real.items() if default == {}} | {"objective"}
    # The file's name stands in for a missing `name`, and no description is an empty one.
    expected = {name: real[name] for name in real.keys() - tables} | {"name": None, "description": None}
    assert defaults("run-file", "Top-level keys") == expected


def test_the_stop_table():
    assert defaults("run-file", "When a run ends") == model_defaults(Stop) | {"converged": None}
    objective = 'objective = { use = "sphere" }\n'
    assert RunFile.parse(objective).stop.converged
    assert not RunFile.parse(objective + "stop = { generations = 1 }").stop.converged


def test_the_trust_table():
    assert defaults("run-file", "Trust") == model_defaults(Trust)


def test_a_parameters_range():
    assert defaults("programs", "Parameters") == model_defaults(Range)


def strategy_defaults(use):
    own = defaults("run-file", f"Keys of `{use}`")
    if use == "subspace":
        left_out = re.search(
            r"of `gradient`, except (.*?), since", section("run-file", "Keys of `subspace`")
        )[1]
        shared = defaults("run-file", "Keys of `gradient`")
        own = {key: value for key, value in shared.items() if f"`{key}`" not in left_out} | own
    return defaults("run-file", "Strategy") | own


@pytest.mark.parametrize("use", DECODERS)
@pytest.mark.parametrize("count", [2, 500])
def test_a_strategys_keys(use, count):
    run = RunFile.parse(f'objective = {{ use = "sphere" }}\nstrategy = {{ use = "{use}" }}')
    problem = {"count": count, "dtype": "float64", "offers": ["compare"] if run.strategy.compares else []}
    real = run.strategy.resolved(Description.read(problem | {"digests": {"start": "0" * 64}})).model_dump()
    documented = strategy_defaults(use) | {"use": use}
    assert documented.keys() == real.keys()
    literal = {key: value for key, value in documented.items() if value is not None}
    assert literal == {key: real[key] for key in literal}


def test_every_strategy_and_objective_is_offered():
    assert set(listed("run-file", "Objective", "`use`")) - {"file"} == set(BUILT_IN)
    assert set(listed("search", "Choosing a strategy", "`use`")) == {"auto", *DECODERS}


@pytest.mark.parametrize("use", BUILT_IN)
def test_a_built_in_objectives_keys(use):
    documented = defaults(*OBJECTIVE_TABLES[use])
    if use == "regress":
        del documented["dataset"]
    if use == "classify":
        documented["data"] = None  # `dataset` may take its place.
    assert documented == constructor_defaults(use)


def test_the_strategy_of_a_reward():
    objective = 'objective = { use = "causal_lm", model = "m", data = "d", reward = "r.py:score" }\n'
    documented = block("language-models", "toml", "On a reward")
    real = RunFile.parse(objective).strategy.model_dump(exclude_unset=True)
    assert tomllib.loads(documented)["strategy"] | {"population": "auto"} == real


def test_the_public_names():
    text = (REFERENCE / "python.md").read_text("utf-8")
    heading = text.partition("\n")[0].removeprefix("# ")
    assert set(listed("python", heading, "name")) == set(seedswarm.__all__) | {"__version__"}


def test_the_arguments_of_minimize():
    documented = {}
    for heading in ("The problem", "The search", "Stopping"):
        documented |= defaults("python", heading, "argument")
    real = {name: each.default for name, each in inspect.signature(seedswarm.minimize).parameters.items()}
    for name in ("hess", "hessp", "constraints"):
        assert f"`{name}`" in section("python", "`minimize`")
        del real[name]
    del real["settings"]
    assert documented == real


def test_the_fields_of_a_result():
    real = {each.name for each in fields(seedswarm.Result) if not each.name.startswith("_")}
    assert set(listed("python", "The result", "field")) == real
    assert set(listed("fitting", "Error bars", "field")) == set(ERROR_BAR_KEYS)


def test_the_members_of_an_optimizer():
    real = {name for name in vars(seedswarm.Optimizer) if not name.startswith("_")}
    assert set(listed("python", "`Optimizer`", "member")) == real


FIT = """
import numpy as np

class Fit:
    def initial(self, seed):
        return np.ones(2)

    def residuals(self, params, sample):
        return params[0] * np.arange(4) + params[1] - np.array([0.1, 2.0, 3.9, 6.2])
"""


def test_the_fields_of_status(shell):
    shell.write("fit.py", FIT)
    shell.write("run.toml", 'objective = { use = "fit.py:Fit" }')
    groups = '[[group]]\nname = "lab"\nrelay = true\n[[group]]\nname = "desk"\nbehind = "lab"\n'
    shell.write("nodes.toml", groups + '[[group]]\nname = "liar"\nliar = "flip"\n')
    simulated = shell.json("simulate", "run.toml", "--virtual", "--scenario", "nodes.toml", "--dir", "run")
    status = shell.json("status", "run")
    assert set(listed("status", "The run", "field")) == set(status)
    assert set(listed("status", "The best result", "field")) == set(status["best"])
    assert set(listed("status", "Each node", "field")) == set(status["nodes"][0])
    added = {name for node in simulated["nodes"] for name in node} - set(status["nodes"][0])
    assert set(listed("status", "In a simulation", "field")) == added
    assert set(simulated) - set(status) == {"bytes_up", "bytes_down", "idle_share"}


def test_the_objective_that_fits_a_line(tmp_path):
    (tmp_path / "line.py").write_text(block("objectives", "python", "Your own objective"), "utf-8")
    np.savetxt(tmp_path / "points.txt", [(x, 2 * x + 1) for x in np.linspace(-1, 1, 50)])
    run = RunFile.parse(block("objectives", "toml", "Your own objective"), tmp_path)
    assert InProcessRun.of(run).run(run.stop).parameters.current() == pytest.approx([2, 1], abs=0.01)


def test_the_program_that_keeps_running(tmp_path):
    (tmp_path / "gain.py").write_text(block("programs", "python", "A program that keeps running"), "utf-8")
    objective = 'use = "command", program = "python3 gain.py", keep_running = true'
    parameters = "parameters = { gain = { min = 0, max = 10 } }"
    run = RunFile.parse(f"objective = {{ {objective}, {parameters} }}", tmp_path)
    assert InProcessRun.of(run).run(Stop(generations=10)).records[-1].loss < 1e-6


@pytest.mark.parametrize("use", ["classify", "regress"])
def test_the_function_that_uses_an_exported_network(use, tmp_path):
    x = np.random.default_rng(0).normal(5, 2, (200, 2))
    truth = x[:, 0] - x[:, 1]
    np.savez(tmp_path / "data.npz", x=x, y=truth if use == "regress" else (truth > 0).astype(int))
    run = RunFile.parse(f'objective = {{ use = "{use}", data = "data.npz" }}', tmp_path)
    trained = InProcessRun.of(run).run(Stop(generations=80))
    with (tmp_path / "model.json").open("wb") as file:
        trained.problem.objective.export(trained.parameters.current(), file, ".json")
    assert set(json.loads((tmp_path / "model.json").read_bytes())) <= set(
        listed("tables", "Using the network", "field")
    )
    exec(block("tables", "python", "Using the network"), found := {})
    outputs = list(found["predict"](tmp_path / "model.json", [7, 4]).values())
    assert outputs == pytest.approx([3], abs=0.3) if use == "regress" else outputs[1] > outputs[0]
