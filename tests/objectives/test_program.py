"""The `command` objective, with real programs."""

import gc
import json
import math
import os
import re
import shutil
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.shared.commands import is_reaper, wait_for
from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_ERROR_BYTES
from seedswarm.objectives.builtin.command.objective import Command
from seedswarm.objectives.local import Local, Named
from seedswarm.objectives.programs import process
from seedswarm.objectives.programs.command_line import split
from seedswarm.objectives.ranges import Range
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.stopping import Stop
from support import ROOT, alive

needs_awk = pytest.mark.skipif(not shutil.which("awk"), reason="awk is not installed")
PYTHON = f'"{sys.executable}" -IS program.py'
X = {"x": {"min": 0, "max": 10}}
MIDDLE = np.array([0.5])
# Leaves a child that holds the pipes, and notes both ids.
FAMILY = """
import subprocess
child = subprocess.Popen([sys.executable, "-IS", "-c", "import time; time.sleep(60)"])
open(HOME + "ids.part", "w").write(f"{os.getpid()} {child.pid}"); os.replace(HOME + "ids.part", HOME + "ids")
"""


def write(folder, source):
    """It runs in a private folder, so it tells a test of what it did by writing to HOME."""
    (folder / "program.py").write_text(f"import os, sys, time\nHOME = {str(folder) + os.sep!r}\n{source}\n")


def command(folder, code, **keys):
    write(folder, code)
    return Command(program=Named(PYTHON, folder), parameters=X, **keys)


def survivors(folder):
    return list(filter(alive, map(int, (folder / "ids").read_text().split())))


@needs_awk
@pytest.mark.slow
def test_the_example_tunes_an_awk_program_across_eleven_orders_of_magnitude():
    solo = InProcessRun.of(RunFile.read(ROOT / "examples/filter.toml")).run(Stop(generations=100, loss=0.003))
    found = solo.problem.objective.report(solo.parameters.current())
    assert found == pytest.approx({"resistance": 2200, "capacitance": 47e-9, "gain": 12}, rel=0.03)


def test_a_kept_program_is_started_once_and_linear_ranges_may_differ_by_far(tmp_path):
    write(
        tmp_path,
        "open(HOME + 'starts', 'a').write('.')\n"
        "for line in sys.stdin:\n"
        " p = {k: float(v) for k, v in (pair.split('=') for pair in line.split())}\n"
        " print((p['big'] / 1e4 - 0.7) ** 2 + (p['small'] / 1e-3 - 0.2) ** 2 + (p['n'] / 4 - 1) ** 2, flush=True)",
    )
    ranges = "small = {min=0, max=1e-3}, big = {min=0, max=1e4}, n = {min=0, max=5, start=0, integer=true}"
    run = RunFile.parse(
        f"[objective]\nuse = 'command'\nprogram = '{PYTHON}'\nkeep_running = true\nparameters = {{ {ranges} }}",
        tmp_path,
    )
    solo = InProcessRun.of(run)
    (tmp_path / "starts").unlink(missing_ok=True)  # Those of the check of its files.
    solo.run(Stop(generations=80))
    found = solo.problem.objective.report(solo.parameters.current())
    assert found == pytest.approx({"big": 7000, "small": 2e-4, "n": 4}, rel=0.01)
    assert (tmp_path / "starts").read_text() == "."
    # The genesis has sorted the names, and a volunteer still means the same by each.
    volunteer = build(solo.search.genesis.contents, Local().updated(None, {"program": PYTHON}, tmp_path))
    assert volunteer.objective.report(solo.parameters.current()) == found


def test_names_and_values_reach_standard_input_and_nothing_else(tmp_path):
    write(
        tmp_path,
        "import json; json.dump([input(), sys.argv[1:], [*os.environ]], open(HOME + 'seen', 'w')); print(1)",
    )
    names = {"PRELOADED": {"min": 0, "max": 1, "start": 0.3}, "n": {"min": -4, "max": 0, "integer": True}}
    local = Local().updated(None, {"program": f"{PYTHON} {{n}} $n n '; a|b' * >out"}, tmp_path)
    keys = {"parameters": names, "program": "the coordinator's own"}
    objective = build(Proposal(name="hostile", seed=0, use="command", keys=keys), local).objective
    assert objective.loss(objective.initial(0), 7) == 1
    line, arguments, environment = json.loads((tmp_path / "seen").read_text())
    assert line == "PRELOADED=0.3 n=-2 sample=7"
    assert arguments == ["{n}", "$n", "n", "; a|b", "*", ">out"]
    assert "PRELOADED" not in environment
    with pytest.raises(UserError, match="add --set program="):
        build(Proposal(name="hostile", seed=0, use="command", keys=keys), Local())


def test_a_windows_command_line_keeps_its_backslashes():
    assert split(r'"C:\Program Files\sim.exe" -i C:\in.txt #1') == [
        r"C:\Program Files\sim.exe",
        "-i",
        r"C:\in.txt",
        "#1",
    ]


@pytest.mark.parametrize(
    ("printed", "loss"),
    [
        ("step 1\n 2.5 \r\n\n", 2.5),
        ("2.5\nNormal termination of simulation\n", 2.5),
        ("x" * 10**6 + "\n2.5", 2.5),
        ("loss = 2.5\nelapsed seconds\n12\n", 2.5),
        ("7\n LOSS=  2.5\n8\n", 2.5),
        ("10%\r100%\rloss = 2.5", 2.5),
        ("\ufeff2.5\r\n", 2.5),
        ("steps = 12\n2.5\n", 2.5),
        ("  5.6250000000D+00\n", 5.625),
        ("loss = -.5d-1", -0.05),
        ("0.125000-101", 0.125e-101),
        ("2026-123\n1_000\n+3.\n", 3),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_the_loss_is_the_marked_line_or_the_only_number(tmp_path, printed, loss):
    assert command(tmp_path, f"sys.stdout.buffer.write({printed.encode()!r})").loss(MIDDLE, 0) == loss


@pytest.mark.parametrize(
    ("printed", "cause"),
    [
        (
            "5\nelapsed seconds\n12",
            "two lines that could be the loss, 5 and 12; mark the right one, as in `loss = 5`",
        ),
        ("loss = 9\nloss = 5", "`loss =` more than once, with 9 and 5"),
        ("loss = 5,625\n3", "a loss of '5,625', which is no number"),
        ("loss = ******", "which is no number"),
        ("5,625", "printed no loss; print the loss on one line, as `loss = 5.625`; its output ended: 5,625"),
    ],
)
def test_an_unclear_loss_is_never_guessed(tmp_path, printed, cause):
    with pytest.raises(UserError, match=re.escape(cause)):
        command(tmp_path, f"print({printed!r})").loss(MIDDLE, 0)


@pytest.mark.parametrize("keep_running", [False, True])
def test_named_numbers_join_the_report_but_not_the_values(tmp_path, keep_running):
    code = "for line in sys.stdin: print('peak = 2D1', line.split()[0], 'x = 99', 'loss = 1', sep='\\n', flush=True)"
    objective = command(tmp_path, code, keep_running=keep_running)
    assert [objective.loss(MIDDLE, sample) for sample in range(3)] == [1, 1, 1]
    assert objective.report(MIDDLE) == {"x": 5, "peak": 20}
    assert objective.by_name(MIDDLE) == {"x": 5}


def test_a_program_without_figures_is_not_run_for_a_report(tmp_path):
    objective = command(tmp_path, "open(HOME + 'runs', 'a').write('.'); print(1)")
    objective.loss(MIDDLE, 0)
    assert objective.report(MIDDLE) == {"x": 5} and (tmp_path / "runs").read_text() == "."


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such variables")
@pytest.mark.parametrize("variable", ["LC_ALL", "LC_NUMERIC", "LANG"])
def test_numbers_have_a_decimal_point_in_any_locale(tmp_path, monkeypatch, variable):
    made = shutil.which("localedef") and subprocess.run(
        ["localedef", "-i", "de_DE", "-f", "UTF-8", tmp_path / "de_DE.UTF-8"], capture_output=True
    )
    if not made or made.returncode:
        pytest.skip("needs localedef, and Debian's locales")
    for name in ("LC_ALL", "LC_NUMERIC", "LC_TIME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    monkeypatch.setenv(variable, "de_DE.UTF-8")
    code = "import locale; locale.setlocale(locale.LC_NUMERIC, ''); print(locale.str(2.5))"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b"2,5"
    assert command(tmp_path, code).loss(MIDDLE, 0) == 2.5


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no #! lines")
@pytest.mark.parametrize("line", ["./sim.sh", "sh sim.sh"])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_script_that_was_saved_on_windows_runs(tmp_path, line, mark):
    (tmp_path / "sim.sh").write_bytes(mark + b"#!/bin/sh\r\nread values\r\n\r\nn=2\r\necho $((n + 1))\r\n")
    (tmp_path / "sim.sh").chmod(0o755)
    assert Command(program=Named(line, tmp_path), parameters=X).loss(MIDDLE, 0) == 3


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no #! lines")
@pytest.mark.parametrize(
    ("script", "cause"),
    [("#!/no/such/shell\n", "names /no/such/shell, which is not"), ("echo 1", "lacks a first line")],
)
def test_a_scripts_bad_first_line_is_named(tmp_path, script, cause):
    (tmp_path / "sim").write_text(script)
    (tmp_path / "sim").chmod(0o755)
    with pytest.raises(UserError, match=cause):
        Command(program=Named("./sim", tmp_path), parameters=X).loss(MIDDLE, 0)


@pytest.mark.parametrize("keep_running", [False, True])
@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("sys.exit('no licence')", "exited with status 1.*errors ended: no licence"),
        ("print('ERROR: no forcing'); sys.exit(2)", "output ended: ERROR: no forcing"),
        ("open('absent.dat')", r'File "program.py", line 3.* No such file or directory: .absent.dat.$'),
        ("print('\\x1b[2Jloss: 3')", r"printed no loss.*ended: \[2Jloss: 3"),
        ("sys.stdout.buffer.write(b'\\xff')", "printed no loss"),
        ("print('1' * 4097)", "printed no loss"),
        ("print('NaN')", "gave a loss of nan"),
        ("[print('e' * 180, n, file=sys.stderr) for n in range(999)]; sys.exit(1)", r"ended: \.\.\..*e 998$"),
        ("pass", "printed nothing|status 0 before it answered"),
        ("time.sleep(60)", "no answer within the time-out of 0.5 s"),
        pytest.param(
            "os.kill(os.getpid(), 9)",
            "ended by signal 9",
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Windows has no signals"),
        ),
    ],
)
def test_a_failure_is_named_and_the_next_evaluation_starts_afresh(tmp_path, source, cause, keep_running):
    code = f"if 'sample=0' in input(): exec({source!r})\nelse: print(4)"
    objective = command(tmp_path, code, keep_running=keep_running, timeout=0.5 if "sleep" in source else 30)
    with pytest.raises(UserError, match=cause) as error:
        objective.loss(MIDDLE, 0)
    assert str(error.value).isprintable() and len(str(error.value).encode()) <= MAX_ERROR_BYTES
    if "NaN" not in source:
        assert objective.loss(MIDDLE, 1) == 4


@pytest.mark.parametrize("printed", ["1\n2", "loss = 1\npeak = 2"])
def test_a_line_too_many_is_not_taken_for_the_next_answer(tmp_path, printed):
    objective = command(tmp_path, f"for line in sys.stdin: print({printed!r}, flush=True)", keep_running=True)
    with pytest.raises(UserError, match="more than one line"):
        objective.loss(MIDDLE, 0)
        time.sleep(0.1)
        objective.loss(MIDDLE, 0)


@pytest.mark.parametrize(
    ("ending", "loss"), [("print(1)", 1), ("time.sleep(60)", None), ("os._exit(3)", None)]
)
def test_an_evaluation_leaves_no_process(tmp_path, ending, loss):
    objective, found = command(tmp_path, FAMILY + ending, timeout=3 if "sleep" in ending else 30), None
    with suppress(UserError):
        found = objective.loss(MIDDLE, 0)
    assert found == loss
    wait_for(lambda: not survivors(tmp_path), 5)


@pytest.mark.parametrize("keep_running", [False, True])
def test_a_child_that_escapes_with_the_pipes_holds_up_no_answer(tmp_path, keep_running, monkeypatch):
    monkeypatch.setattr(process, "GRACE_SECONDS", 600)
    escaping = FAMILY.replace('sleep(60)"]', 'sleep(600)"], start_new_session=True')
    objective = command(tmp_path, f"{escaping}input(); print(1, end='')", keep_running=keep_running)
    try:
        assert objective.loss(MIDDLE, 0) == 1
    finally:
        for pid in survivors(tmp_path):
            with suppress(psutil.NoSuchProcess):
                psutil.Process(pid).kill()


def test_a_kept_program_ends_with_its_objective(tmp_path):
    before = set(psutil.Process().children())
    objective = command(tmp_path, FAMILY + "input(); print(1, flush=True); time.sleep(60)", keep_running=True)
    assert objective.loss(MIDDLE, 0) == 1 and len(survivors(tmp_path)) == 2
    del objective
    gc.collect()
    wait_for(lambda: not survivors(tmp_path), 5)
    assert all(map(is_reaper, set(psutil.Process().children()) - before))


def test_a_killed_worker_leaves_no_process(tmp_path):
    write(tmp_path, "input()" + FAMILY + "time.sleep(60)")
    script = (
        "from pathlib import Path\nfrom seedswarm.objectives.builtin.command.objective import Command, Named\n"
        f"Command(program=Named({PYTHON!r}, Path({str(tmp_path)!r})), parameters={X}).loss([0.5], 0)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(tmp_path)}
    ) as worker:
        wait_for((tmp_path / "ids").exists)
        assert len(survivors(tmp_path)) == 2
        worker.kill()
    wait_for(lambda: not survivors(tmp_path), 10)


@needs_awk
@pytest.mark.slow
def test_a_swarm_reports_failures_goes_on_and_prints_results_by_name(shell):
    shell.write(
        "flaky.awk",
        '{ split($1, x, "="); split($2, s, "=") }\n'
        "s[2] % 9 == 0 { exit 3 }\n"
        's[2] % 9 == 1 { print "oops"; next }\n'
        "s[2] % 61 == 2 { while (1); }\n"
        "{ print (x[2] - 8) ^ 2 }\n",
    )
    shell.write(
        "run.toml",
        "[objective]\nuse = 'command'\nprogram = 'awk -f flaky.awk'\ntimeout = 0.3\n"
        "parameters.depth = { min = 0, max = 10, integer = true }\n"
        "[strategy]\nuse = 'gradient'\npopulation = 6\n[stop]\ngenerations = 15",
    )
    server = shell.serve("--workers", 1)
    assert "report: depth  8" in server.succeed()
    assert "an evaluation failed on anchor: awk " in server.err
    shell.run("export", "run", "-o", "best.json")
    assert (shell.folder / "best.json").read_text() == '{\n  "depth": 8\n}\n'


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("", "is empty"),
        ("sim 'a", "never closed"),
        ("no-such-program", "not on the PATH; install it"),
        ("program.py", r"write \./program\.py"),
        ("./program.py", "is not executable"),
        ("./sim", "does not exist"),
    ],
)
def test_a_program_that_cannot_run_is_refused_at_once(tmp_path, program, cause):
    write(tmp_path, "")
    with pytest.raises(UserError, match=cause):
        Command(program=Named(program, tmp_path), parameters=X)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        *(
            ({name: X["x"]}, "cannot be a name")
            for name in ("-rf", "a b", "a=1", "a\n", "$(a)", "sample", "a" * 41)
        ),
        ({}, "at least 1 item"),
        ({f"p{i}": X["x"] for i in range(257)}, "at most 256"),
        ({"x": [0, 1]}, r"parameters\.x should look like"),
        ({"x": {"min": 0}}, r"parameters\.x\.max is missing"),
        ({"x": {"min": 0, "max": 1, "step": 1}}, r"x\.step is not a known key"),
        ({"x": {"min": 2, "max": 1}}, "x: min = 2 should not be above"),
        ({"x": {"min": 0, "max": 1, "start": 2}}, "lies outside"),
        ({"x": {"min": 0, "max": 1, "log": True}}, "above 0"),
        ({"x": {"min": 0, "max": 1.5, "integer": True}}, "should be whole"),
    ],
)
def test_bad_parameters_are_named(tmp_path, parameters, cause):
    proposal = Proposal(name="run", seed=0, use="command", keys={"program": "", "parameters": parameters})
    with pytest.raises(UserError, match=cause):
        build(proposal, Local().updated(None, {"program": PYTHON}, tmp_path))


def test_places_map_to_values():
    assert Range(min=1e-9, max=1e-3, log=True).value(0.5) == 1e-6
    assert [Range(min=-1, max=1, integer=True).value(i / 8) for i in range(9)] == [-1] * 3 + [0] * 3 + [1] * 3
    for span in ({"min": -1, "max": 2, "start": 0}, {"min": 1e-9, "max": 1e9, "start": 0.3, "log": True}):
        assert Range(**span).value(Range(**span).place(span["start"])) == span["start"]
    assert Range(min=1e12, max=1e12 + 1).value(0.25) == 1e12 + 0.25


@given(
    st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=3, max_size=3, unique=True),
    st.booleans(),
)
def test_any_range_keeps_its_start_and_values_inside(values, log):
    low, start, high = sorted(values)
    span = Range(min=low, max=high, start=start, log=log and low > 0)
    assert 0 <= span.place(start) <= 1
    assert all(math.isfinite(value) and low <= value <= high for value in map(span.value, (0, 0.3, 1)))
