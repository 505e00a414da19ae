"""Residuals from a program or a class: how they are read, and what an owner is told of the fit."""

import csv
import io
import json
import sys

import numpy as np
import pytest
from scipy.optimize import curve_fit

from seedswarm.core.errors import UserError
from seedswarm.objectives.programs import output, printed_residuals
from seedswarm.objectives.programs.output import Printed
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from support import refusal
from support.sandboxes import AS_NEEDED

TIMES = np.linspace(0, 40, 100)
HEAT = 20 + 70 * np.exp(-0.1 * TIMES) + np.random.default_rng(0).normal(size=100)
COOLING = f"""
import math, sys
for line in sys.stdin:
    given = dict(word.split("=") for word in line.split())
    room, rate, law = float(given["room"]), float(given["rate"]), given.get("law", "newton")
    fall = lambda t: math.exp(-rate * t) if law == "newton" else 1 / (1 + rate * t)
    residuals = [room + (90 - room) * fall(t) - heat for t, heat in zip({TIMES.tolist()}, {HEAT.tolist()})]
    # MORE
    print("residuals =", *residuals, flush=True)
"""
RANGES = "room = { min = 0, max = 50 }, rate = { min = 0.001, max = 1, log = true }"
RIGHT, COVARIANCE = curve_fit(
    lambda t, rate, room: room + (90 - room) * np.exp(-rate * t), TIMES, HEAT, [0.1, 20]
)
VALUES, STDERR = (
    dict(zip(["rate", "room"], each, strict=True)) for each in (RIGHT, np.sqrt(np.diag(COVARIANCE)))
)
CORRELATION = COVARIANCE[0, 1] / STDERR["rate"] / STDERR["room"]


def run_text(ranges=RANGES, keys="keep_running = true"):
    program = "python -IS fit.py" if sys.platform == "win32" else "python3 -IS fit.py"
    return f"""[objective]\nuse = "command"\nprogram = "{program}"\n{keys}\nparameters = {{ {ranges} }}\n"""


def answer_to(text):
    printed = Printed()
    for line in text.encode().splitlines():
        printed.add(line)
    return printed.answer()


def built(folder, source, keys=""):
    (folder / "fit.py").write_text(source)
    run = RunFile.parse(run_text("x = { min = 0, max = 10 }", keys), folder)
    return build(run.proposal, run.local)


@pytest.mark.parametrize(
    "text",
    [
        "residuals = 0.12 -0.3 1.5D-02 4",
        "solver ok\n7\nResiduals= 0.12\t-0.3\npeak = 3\nresiduals = 0.015 4.0\nDone",
        "\ufeffresiduals = [0.12, -0.3, 0.015, 4]",
        "residuals = 0.12,-0.3,0.015,4",
        " residuals =\n\n 0.12\n -0.3\n 0.015\n 4\n\nelapsed 3 s\npeak = 3",
        "residuals = [ 0.12  -0.3\n  0.015  4.  ]",
    ],
)
def test_residuals_are_read_as_programs_print_them(text):
    answer = answer_to(text)
    assert answer.residuals.tolist() == [0.12, -0.3, 0.015, 4]
    assert answer.loss == pytest.approx(16.104625) and answer.figures == (
        {"peak": 3} if "peak" in text else {}
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("residuals = 1 2\nloss = 5", "both `loss =` and `residuals =`"),
        ("residuals =", "no number after"),
        ("residuals = 1 ****** 2", r"'\*+' among its residuals"),
        ("residuals = [1. 2. ... 3.]", "'...' among"),
        ("residuals = 0,12 -0,3", "'0,12' among"),
        ("residuals = 1_0 2", "'1_0' among"),
        ("residuals = 1 2 3\n5.625", "5.625 alone after its residuals"),
        ("residuals = 1 2 3\n\n2026 12 31", "and an empty line"),
        ("Residuals: 1 2 3", "in the form `residuals = "),
        ("residuals =\n1 2\nwarning\n3 4", "other text amid"),
    ],
)
def test_output_that_is_wrong_or_ambiguous_names_its_cause(text, cause):
    with pytest.raises(ValueError, match=cause):
        answer_to(text)


@pytest.mark.parametrize("keep_running", ["true", "false"])
@pytest.mark.parametrize("between", [" ", ", ", ","])
def test_a_very_long_line_arrives_whole(tmp_path, keep_running, between):
    numbers = f"{between!r}.join(str(n / 7) for n in range(100_000))"
    source = f"import sys\nfor _ in sys.stdin: print('residuals =', {numbers}, flush=True)"
    problem = built(tmp_path, source, f"keep_running = {keep_running}")
    for _ in range(2):
        assert np.array_equal(problem.objective.residuals(problem.space.start, 0), np.arange(100_000) / 7)


def test_windows_line_ends_are_no_empty_lines_even_if_they_come_in_two_parts(tmp_path):
    parts = [b"residuals = 1 2\r", b"\n3 4\r\n5 6\r\n"]
    problem = built(tmp_path, f"import os, time\nfor part in {parts}: os.write(1, part); time.sleep(0.05)")
    assert problem.description.residuals == 6


def test_endless_residuals_are_stopped_at_the_limit(tmp_path, monkeypatch):
    for module in (output, printed_residuals):
        monkeypatch.setattr(module, "MAX_RESIDUALS", 50_000)
    problem = built(
        tmp_path,
        "print('residuals = 1 2', end=' ')\nfar = 'x=9' in input()\nwhile far: print('1.5 ' * 999, end='')",
    )
    with pytest.raises(UserError, match="more residuals than the limit of 50,000"):
        problem.objective.loss(np.array([0.95]), 0)


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        ("residuals = 1 2", "there are 2 residuals, but were 3 when the run began"),
        ("residuals = 1 NaN 3", "residual 2 of 3 is nan"),
        ("loss = 0", "printed a loss, but printed residuals when the run began"),
    ],
)
def test_a_point_whose_residuals_are_unlike_the_starts_fails(tmp_path, printed, cause):
    problem = built(tmp_path, f"print({printed!r} if 'x=9' in input() else 'residuals = 1 2 3')")
    assert problem.description.residuals == 3 and problem.objective.loss(np.array([0.5]), 0) == 14
    with pytest.raises(UserError, match=cause):
        problem.objective.loss(np.array([0.95]), 0)


def test_residuals_are_counted_elsewhere_if_the_start_fails(tmp_path):
    problem = built(tmp_path, "print('residuals = nan' if 'x=5.0 ' in input() else 'residuals = 1 2 3')")
    assert problem.description.residuals == 3


@pytest.mark.slow
def test_a_fit_on_a_real_swarm_has_error_bars_in_status_and_in_its_export(shell):
    cut_short = "residuals = residuals[:50] if room > 35 else residuals"
    shell.write("fit.py", COOLING.replace("# MORE", cut_short))
    ranges = RANGES + ', law = { choices = ["slow", "newton"] }, unused = { min = 0, max = 1 }'
    ranges += ", held = { min = 2, max = 2 }"
    shell.write("run.toml", run_text(ranges.replace("max = 50", "max = 50, start = 33")))
    shell.run("pack", "run.toml")
    server = shell.serve("--wait-for", 1, "--workers", 2)
    shell.join(
        shell.invites(server)[0], "node", "--kit", "run.kit", *AS_NEEDED, "--yes", "--workers", 2
    ).succeed()
    assert "the data does not determine it" in server.succeed()
    best = shell.status()["best"]
    assert {name: best["values"][name] for name in VALUES} == pytest.approx(VALUES, rel=1e-4)
    assert (best["values"]["law"], best["values"]["held"]) == ("newton", 2)
    assert {name: best["stderr"][name] for name in STDERR} == pytest.approx(STDERR, rel=0.02)
    assert [best["stderr"][name] for name in ("law", "unused", "held")] == [None] * 3
    assert best["correlations"]["room"] == pytest.approx({"room": 1, "rate": CORRELATION}, abs=0.01)
    assert (best["undetermined"], best["on_bound"]) == (["unused"], [])

    shell.run("export", "run", "--best", "-o", "best.json")
    saved = json.loads((shell.folder / "best.json").read_text())
    assert (saved["stderr"], saved["law"]) == (best["stderr"], "newton")
    shell.run("export", "run", "--at", 1, "-o", "early.json")
    assert "stderr" not in json.loads((shell.folder / "early.json").read_text())
    errors = {row["error"] for row in csv.DictReader(io.StringIO(shell.run("history", "run", "--points")))}
    assert errors == {"", "there are 50 residuals, but were 100 when the run began"}
    assert shell.json("evaluate", "run")["loss"] == pytest.approx(best["loss"])

    shell.write("again.toml", f'start = "best.json"\n{run_text(ranges)}[stop]\ngenerations = 0\n')
    assert shell.json("simulate", "again.toml", "--virtual")["loss"] == pytest.approx(best["loss"])


def test_an_amendment_counts_the_residuals_again_and_measures_new_errors(shell):
    shell.write("fit.py", COOLING)
    shell.write("run.toml", run_text())
    shell.serve().succeed()
    shell.write("fit.py", COOLING.replace("# MORE", "residuals = 4 * residuals"))
    shell.serve("--amend").succeed()
    status = shell.status()
    assert status["residuals"] == 400
    assert status["best"]["stderr"] == pytest.approx(
        {name: each / 2 for name, each in STDERR.items()}, rel=0.03
    )


@pytest.mark.slow
def test_other_arguments_amend_the_run_and_may_turn_its_loss_into_residuals(shell):
    only_loss = (
        "if sys.argv[1] == 'loss': print('loss =', sum(r * r for r in residuals), flush=True); continue"
    )
    shell.write("fit.py", COOLING.replace("# MORE", only_loss))
    shell.write(
        "run.toml", run_text().replace("fit.py", "fit.py loss /old/place/log") + "[stop]\ngenerations = 3"
    )
    shell.serve().succeed()
    shell.write("run.toml", run_text().replace("fit.py", "fit.py loss ./log") + "[stop]\ngenerations = 4")
    shell.serve().succeed()
    shell.write("run.toml", run_text().replace("fit.py", "fit.py residuals ./log"))
    assert "the program's arguments changed" in refusal(shell.serve())
    shell.serve("--amend").succeed()
    assert shell.status()["best"]["stderr"] == pytest.approx(STDERR, rel=0.02)


def test_a_run_that_ends_far_from_a_minimum_says_that_it_has_no_error_bars(shell):
    shell.write("fit.py", COOLING)
    shell.write("run.toml", f"{run_text()}[stop]\ngenerations = 0\n")
    assert "There are no error bars" in shell.run("simulate", "run.toml", "--virtual", "--dir", "run")
    assert shell.status()["best"]["stderr"] is None


CLASS = f"""
import numpy as np

class Cooling:
    def initial(self, seed):
        return np.array([1.0, 30.0])

    def by_name(self, params):
        return {{"room": params[1], "rate": np.exp(-params[0])}}

    def residuals(self, params, sample):
        rate, room = np.exp(-params[0]), params[1]
        return room + (90 - room) * np.exp(-rate * np.array({TIMES.tolist()})) - np.array({HEAT.tolist()})

class WithLoss(Cooling):
    def loss(self, params, sample):
        return np.abs(self.residuals(params, sample)).sum()

class Broken(Cooling):
    def residuals(self, params, sample):
        raise OSError("no licence")
"""


def test_a_classs_errors_are_those_of_the_values_that_it_names(shell):
    shell.write("model.py", CLASS)
    shell.write("run.toml", 'objective = { use = "model.py:Cooling" }')
    best = shell.json("simulate", "run.toml", "--virtual", "--nodes", 3, "--dir", "run")["best"]
    assert best["stderr"] == pytest.approx(STDERR, rel=0.01)
    assert best["correlations"]["rate"]["room"] == pytest.approx(CORRELATION, abs=0.01)
    shell.run("export", "run", "-o", "best.json")
    assert json.loads((shell.folder / "best.json").read_text())["stderr"] == best["stderr"]


def test_a_class_that_has_a_loss_keeps_it_and_one_that_always_fails_says_why(tmp_path):
    (tmp_path / "model.py").write_text(CLASS)
    own, broken = (
        RunFile.parse(f'objective.use = "model.py:{name}"', tmp_path) for name in ("WithLoss", "Broken")
    )
    assert build(own.proposal, own.local).description.residuals == 0
    with pytest.raises(UserError, match=r"could not be counted.*no licence"):
        build(broken.proposal, broken.local)
