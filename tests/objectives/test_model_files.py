"""A program's files: the one list, each evaluation's private folder, and the search for files that are not listed."""

import csv
import gc
import io
import json
import os
import re
import signal
import sys
import tempfile
import tomllib
from contextlib import nullcontext

import numpy as np
import pytest

from benchmarks.shared.commands import wait_for
from seedswarm.core.errors import UserError
from seedswarm.kits.pack import Packer
from seedswarm.kits.unpack import Kit
from seedswarm.objectives import surveying
from seedswarm.objectives.local import Local
from seedswarm.objectives.programs import model_files, private_folder
from seedswarm.runs.building import build, build_unchecked
from seedswarm.runs.runfile import RunFile
from seedswarm.util import scratch
from support import refusal
from support.sandboxes import AS_NEEDED

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the programs are shell scripts")

MIDDLE = np.array([0.5])
# It does not check its errors, and so prints a wrong loss if it lacks obs.txt.
FIT = """awk -v obs="$(cat obs.txt)" -F '[= ]' '{ printf "%.15g\\n", ($2 - obs) ^ 2 + obs }'\n"""
# The usual wrapper: it writes an input file, runs the model, and reads the output file.
WRAPPER = """read line; echo "$line" > model.in; sleep 0.02
awk -F '[= ]' '{ printf "%.12g\\n", ($2 - 3) ^ 2 + 1 }' model.in > model.out; cat model.out
"""


@pytest.fixture(autouse=True)
def temporary(tmp_path_factory, monkeypatch):
    """The system's temporary folder, for this process and the commands that it starts."""
    folder = tmp_path_factory.mktemp("temporary")
    monkeypatch.setenv("TMPDIR", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).mkdir(exist_ok=True) if name.endswith("/") else (folder / name).write_text(text)


def toml(files=None, program="sh fit.sh", more=""):
    listed = "" if files is None else f"files = {json.dumps(files)}\n"
    return (
        f'[objective]\nuse = "command"\nprogram = {json.dumps(program)}\n{listed}'
        f"parameters.k = {{ min = 0, max = 10 }}\n{more}\n"
    )


def built(folder, *parts, **named):
    run = RunFile.parse(toml(*parts, **named), folder)
    return build(run.proposal, run.local)


def advised(folder, *parts, **named):
    """The list in the `files` line that a refusal prints."""
    with pytest.raises(UserError, match=r"the program (needs|names)") as error:
        built(folder, *parts, **named)
    return tomllib.loads(re.search(r"files = .*", str(error.value))[0])["files"]


def test_an_evaluation_sees_its_files_and_nothing_from_the_one_before(tmp_path):
    script = 'find . -type f | wc -l; echo x > left; echo x > model/out/left; echo x > "$TMPDIR/left"'
    put(
        tmp_path,
        {"fit.sh": script, "model/a": "", "model/out/": "", "model/.hidden": "", "b": "", "other": ""},
    )
    run = RunFile.parse(toml(["model/", "b"]), tmp_path)
    objective = build_unchecked(run.proposal, run.local).objective
    assert [objective.loss(MIDDLE, sample) for sample in range(3)] == [3, 3, 3]
    assert not list(tmp_path.rglob("left"))


@pytest.mark.parametrize("size", [10, model_files.SMALL_BYTES + 10], ids=["small", "large"])
@pytest.mark.parametrize(
    "harm",
    [
        "echo more >> in/data",
        "printf 9 | dd of=in/data conv=notrunc 2>/dev/null",
        "rm in/data",
        "chmod 0 in/data in",
        "rm -r in; ln -s /nowhere in",
        "echo 9 > new; mv new in/data",
    ],
)
def test_a_program_that_harms_its_input_harms_only_its_own_evaluation(tmp_path, temporary, size, harm):
    put(tmp_path, {"fit.sh": f"head -c 1 in/data; {harm}", "in/data": "1" * size})
    objective = built(tmp_path, ["in/"]).objective
    assert [objective.loss(MIDDLE, sample) for sample in range(3)] == [1, 1, 1]
    assert (tmp_path / "in/data").read_text() == "1" * size
    assert len(list(temporary.rglob("data"))) == 1


def test_an_untouched_input_is_copied_once(tmp_path, monkeypatch):
    put(tmp_path, {"fit.sh": "head -c 1 data", "data": "1" * (model_files.SMALL_BYTES + 1)})
    copied, copy = [], private_folder._copy
    monkeypatch.setattr(private_folder, "_copy", lambda file, to: (copied.append(to.name), copy(file, to)))
    objective = built(tmp_path, ["data"]).objective
    assert [objective.loss(MIDDLE, sample) for sample in range(4)] == [1] * 4
    assert sorted(copied) == ["data", "fit.sh"]


def test_an_edit_cannot_slip_into_a_worker(tmp_path):
    large = "1" * (model_files.SMALL_BYTES + 1)
    script = "head -c 1 small; head -c 1 large; rm small; read line; case $line in *=2) rm large;; esac"
    put(tmp_path, {"fit.sh": script, "small": "1", "large": large})
    objective = built(tmp_path, ["small", "large"]).objective
    assert objective.loss(MIDDLE, 0) == 11
    put(tmp_path, {"small": "2", "large": "2" + large})
    assert [objective.loss(MIDDLE, sample) for sample in (1, 2)] == [11, 11]
    with pytest.raises(UserError, match="large has changed since this worker began"):
        objective.loss(MIDDLE, 3)


def test_a_program_that_keeps_running_keeps_its_folder(tmp_path):
    put(tmp_path, {"fit.sh": "while read line; do echo >> count; wc -l < count; done"})
    objective = built(tmp_path, more="keep_running = true").objective
    # Its first answer has shown that it prints no residuals.
    assert [objective.loss(MIDDLE, sample) for sample in range(3)] == [2, 3, 4]
    assert not (tmp_path / "count").exists()


@pytest.mark.parametrize(
    ("script", "others", "needed"),
    [
        (FIT, {"obs.txt": "3"}, ["obs.txt"]),
        ('n=obs; echo $(($(cat "$n.txt") + $$))', {"obs.txt": "3"}, ["obs.txt"]),
        ("read k; case $k in k=9*) cat high.dat;; *) echo 1;; esac", {"high.dat": "3"}, ["high.dat"]),
        ("cat d*/*.csv | wc -l", {f"data/{name}.csv": "\n" for name in "abc"}, ["data/"]),
        ("n=5; cat case$n.dat", {"case4.dat": "4", "case5.dat": "5"}, ["case4.dat", "case5.dat"]),
        ("echo 1 > out/x; cat out/x | wc -l", {"out/": ""}, ["out/"]),
        ("n=fast; [ -f $n.flag ] && echo 1 || echo 2", {"fast.flag": ""}, ["fast.flag"]),
        ("sed s/1/2/ in.txt > new; mv new in.txt; wc -l < in.txt", {"in.txt": "1\n"}, ["in.txt"]),
        ("cat .*rc | wc -l", {".simrc": "\n"}, [".simrc"]),
        ("cat 'my obs.txt' | wc -l", {"my obs.txt": "\n"}, ["my obs.txt"]),
        ("cat ../shared/obs.txt | wc -l", {"../shared/obs.txt": "\n"}, ["../shared/obs.txt"]),
        ("cd ..; cat obs.txt | wc -l", {"../obs.txt": "\n"}, ["../obs.txt"]),
        ("cat ../d*/*.txt | wc -l", {"../data/a.txt": "\n"}, ["../data/a.txt"]),
        ("d=$(dirname $(dirname $PWD/$0)); cat $d/obs$((0 + 1)) | wc -l", {"../obs1": "\n"}, ["../obs1"]),
        (
            "read k; echo $k > k; cat k >> deck; sed -n '1{s/deck/7/p}' deck > out/x; cat out/x",
            {"deck": "deck\n", "out/": "", "plots/": "", "runs/first/run.key": ""},
            ["deck", "out/"],
        ),
        (". ./more.sh", {"more.sh": "[ -z $X ] && echo 1 || cat last", "last": "2"}, ["last", "more.sh"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_needed_file_is_named_in_a_line_that_mends_the_run_file(tmp_path, script, others, needed):
    (folder := tmp_path / "model").mkdir()
    put(folder, {"fit.sh": script, "notes.md": "", "old/results.csv": ""} | others)
    assert advised(folder) == needed
    assert np.isfinite(built(folder, needed).objective.loss(MIDDLE, 0))


def test_the_line_keeps_what_is_listed_and_a_file_elsewhere_is_digested(tmp_path):
    far = tmp_path / "far/obs.txt"
    put(tmp_path, {"model/fit.sh": f"cat a {far} | wc -l", "model/a": "\n", "far/obs.txt": "\n"})
    assert advised(tmp_path / "model", ["a"]) == ["a", str(far)]
    before = built(tmp_path / "model", ["a", str(far)]).description.digests
    far.write_text("\n\n")
    assert built(tmp_path / "model", ["a", str(far)]).description.digests != before


@pytest.mark.parametrize(
    "script",
    [
        WRAPPER,
        f"# See notes.md.\n{WRAPPER}",
        "echo $$",
        "set -e; mkdir old; echo 1 > model.in; cat model.in",
        "exit 1",
    ],
    ids=["wrapper", "comment", "noisy", "fails among leftovers", "fails"],
)
def test_leftovers_and_bystanders_are_not_asked_for(tmp_path, script):
    others = {"model.in": "k=1", "model.out": "5", "notes.md": "", "old/model.out": "", "run.toml": toml()}
    put(tmp_path, {"fit.sh": script} | others)
    assert list(built(tmp_path).objective.model_files.copied) == ["fit.sh"]
    assert all((tmp_path / name).read_text() == text for name, text in others.items())


def test_prose_names_no_file(tmp_path):
    files = {
        "fit.py": '"""See raw.csv."""\nprint(1)  # As in raw.csv.\n',
        "model/README.txt": "From raw.csv.",
    }
    put(
        tmp_path,
        files | {"model/deck": "; See raw.csv\nTITLE after thesis.pdf", "raw.csv": "", "thesis.pdf": ""},
    )
    assert built(tmp_path, ["model/"], "python3 fit.py").objective.loss(MIDDLE, 0) == 1


def test_old_output_in_a_listed_folder_is_refused_and_an_input_that_is_edited_is_not(tmp_path):
    script = (
        "cd model; read k; sed s/K/$(echo $k | cut -c3)/ deck > new; mv new deck; cat deck > out; cat out"
    )
    put(tmp_path, {"fit.sh": script, "model/deck": "K", "model/out": "0"})
    with pytest.raises(UserError, match="makes model/out by itself"):
        built(tmp_path, ["model/"])
    assert built(tmp_path, ["model/", "model/out"]).objective.loss(MIDDLE, 0) == 5
    (tmp_path / "model/out").unlink()
    assert built(tmp_path, ["model/"]).objective.loss(MIDDLE, 0) == 5


def test_a_folder_is_asked_for_in_place_of_the_old_output_in_it(tmp_path):
    put(
        tmp_path,
        {"fit.sh": "cp deck new; mv new deck; cat deck > out/x; cat out/x", "deck": "7", "out/x": "1"},
    )
    assert advised(tmp_path) == ["deck", "out/"]


@pytest.mark.parametrize(
    ("script", "is_shared"),
    [
        (f"cd HERE; {WRAPPER}", True),
        (WRAPPER.replace("model.in", "HERE/../model.in"), True),
        ("cat >> HERE/calls.log; wc -l < HERE/calls.log", False),
        ("cat > HERE/latest; echo 1", False),
    ],
    ids=["cd", "a fixed path", "a log", "a kept copy"],
)
def test_values_may_not_pass_through_a_file_that_workers_share(tmp_path, script, is_shared):
    folder = tmp_path / "model"
    put(folder, {"fit.sh": script.replace("HERE", str(folder))})
    with pytest.raises(UserError, match=r"writes and reads \S*model.in") if is_shared else nullcontext():
        built(folder)


def test_a_kit_with_an_earlier_build_is_stale_and_one_for_another_processor_is_not(tmp_path):
    def packed(processor, version):
        (tmp_path / "owner/sim").write_bytes(b"\x7fELF" + bytes(14) + processor + version)
        Packer(run, tmp_path / "owner", []).write(tmp_path / "run.kit")
        return Kit.unpack(tmp_path / "run.kit", tmp_path)

    put(tmp_path / "owner", {"fit.sh": "echo 1"})
    run = RunFile.parse(toml(["sim"]), tmp_path / "owner")
    stale, other, fresh = packed(b"x6", b"1"), packed(b"ar", b"2"), packed(b"x6", b"2")
    problem = build(run.proposal, run.local)
    stage = (
        run.genesis(problem.description).contents,
        surveying.survey(problem, run.proposal, run.local).profile,
    )
    for kit in (other, fresh):
        kit.check(*stage)
    with pytest.raises(UserError, match=r"the program's build \(sim\)"):
        stale.check(*stage)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["absent.txt"], "absent.txt does not exist"),
        (["*.txt"], "patterns are not expanded"),
        (["."], "holds the run file"),
        (["runs/"], "is a seedswarm folder, with a secret key"),
        ([1], "should be a list of texts"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, files, cause):
    put(tmp_path, {"fit.sh": "echo 1", "runs/first/run.key": ""})
    with pytest.raises(UserError, match=cause):
        built(tmp_path, files)


def test_volunteers_need_the_same_files_but_may_have_another_build(tmp_path):
    files = {"fit.py": "import helper\nprint(1)\n", "helper.py": "x = 1\n", "in/obs.txt": "3\n"}
    for name in ("owner", "volunteer"):
        put(tmp_path / name, files)
        (tmp_path / name / "sim").write_bytes(b"\x7fELF\0" + name.encode())
    line = f"{sys.executable} fit.py"
    run = RunFile.parse(toml(["in/", "sim"], line), tmp_path / "owner")
    problem = build(run.proposal, run.local)
    stage, profile = (
        run.genesis(problem.description).contents,
        surveying.survey(problem, run.proposal, run.local).profile,
    )
    local = Local().updated(None, {"program": line, "files": "in sim"}, tmp_path / "volunteer")

    put(tmp_path / "volunteer", {"helper.py": "# A comment.\r\nx = 1\r\n"})
    build(stage, local, profile)
    for name, edited in (("helper.py", "x = 2\n"), ("in/obs.txt", "4\n"), ("in/more.txt", "")):
        put(tmp_path / "volunteer", files | {name: edited})
        with pytest.raises(UserError, match=re.escape(f"the program's files ({name})")):
            build(stage, local, profile)
    (tmp_path / "owner/sim").write_bytes(b"\x7fELF\0rebuilt")
    with pytest.raises(UserError, match=r"the program's build \(sim\)"):
        build(stage, run.local, profile)


def test_a_kit_holds_the_list_and_nothing_else(tmp_path):
    script = "#!/bin/sh\necho 1 > in/out/x && cat 'my obs.txt'"
    put(tmp_path / "owner", {"fit.sh": script, "my obs.txt": "3", "in/out/": "", "notes.md": ""})
    (tmp_path / "owner/fit.sh").chmod(0o755)
    run = RunFile.parse(toml(["my obs.txt", "in/"], "./fit.sh"), tmp_path / "owner")
    Packer(run, tmp_path / "owner", []).write(tmp_path / "run.kit")
    kit, stage = (
        Kit.unpack(tmp_path / "run.kit", tmp_path),
        run.genesis(build(run.proposal, run.local).description),
    )
    kit.check(stage.contents)
    assert kit.files() == ["fit.sh", "my obs.txt"]
    assert build(stage.contents, kit.local).objective.loss(MIDDLE, 0) == 3


def test_a_volunteers_own_command_line_finds_the_kits_script(tmp_path):
    put(tmp_path / "owner", {"fit.py": "print(3)"})
    run = RunFile.parse(toml(program=f"{sys.executable} fit.py"), tmp_path / "owner")
    (packer := Packer(run, tmp_path / "owner", [])).write(tmp_path / "run.kit")
    kit, stage = (
        Kit.unpack(tmp_path / "run.kit", tmp_path),
        run.genesis(build(run.proposal, run.local).description),
    )
    local = kit.local_with({"program": "python3 fit.py"})
    assert packer.left_out == ["program"] and build(stage.contents, local).objective.loss(MIDDLE, 0) == 3
    (kit.folder / "files/fit.py").write_text("print(4)")
    with pytest.raises(UserError, match="the kit is not this run's"):
        kit.check(stage.contents, None, local)


@pytest.mark.slow
def test_edited_observations_amend_the_run_and_outdate_its_kit(shell):
    put(shell.folder, {"fit.sh": FIT, "obs.txt": "3", "run.toml": toml(more='source = "fit.sh"')})
    assert refusal(shell.serve()).endswith('files = ["obs.txt"]')
    assert refusal(shell.start("pack", "run.toml")).endswith('files = ["obs.txt"]')
    shell.write("run.toml", toml(["obs.txt"]))
    assert "finished, converged" in shell.serve().succeed()
    shell.run("pack", "run.toml", "-o", "old.kit")

    shell.write("obs.txt", "7")
    assert "the program's files (obs.txt) changed. Add --amend" in refusal(shell.serve())
    server = shell.serve("--amend", "--wait-for", 1)
    (invite,) = shell.invites(server)
    stale = shell.join(invite, "node", "--kit", "old.kit", *AS_NEEDED, "--yes")
    assert "the kit is not this run's, in the program's files (obs.txt)" in refusal(stale)
    assert "matches the run" not in stale.err
    shell.run("pack", "run.toml", "-o", "new.kit")
    shell.join(invite, "node", "--kit", "new.kit", *AS_NEEDED, "--yes").succeed()
    server.succeed()
    shell.run("export", "run", "--best", "-o", "best.json")
    assert json.loads((shell.folder / "best.json").read_text()) == pytest.approx({"k": 7})


PYTHON_WRAPPER = """
import time
from pathlib import Path

class Wrapper:
    def initial(self, seed):
        return [5.0]

    def loss(self, params, sample):
        Path("model.in").write_text(repr(float(params[0])))
        time.sleep(0.02)
        return (float(Path("model.in").read_text()) - 3) ** 2 + 1
"""


@pytest.mark.parametrize(
    "objective", [toml(), '[objective]\nuse = "wrapper.py:Wrapper"\n'], ids=["program", "class"]
)
def test_three_workers_never_meet(shell, temporary, objective):
    settings = "[strategy]\nuse = 'cma'\nquasi_newton = false\npopulation = 12\n[stop]\ngenerations = 5"
    put(shell.folder, {"fit.sh": WRAPPER, "wrapper.py": PYTHON_WRAPPER, "run.toml": objective + settings})
    shell.serve("--workers", 3, TMPDIR=str(temporary)).succeed()
    rows = list(csv.reader(io.StringIO(shell.run("history", "run", "--points"))))[1:]
    assert len(rows) > 40
    assert [float(row[1]) for row in rows] == pytest.approx(
        [(float(row[3]) - 3) ** 2 + 1 for row in rows], rel=1e-5
    )
    assert not (shell.folder / "model.in").exists() and not list(temporary.iterdir())


@pytest.mark.parametrize("ending", ["kill -9 $$", "sleep 60"], ids=["crash", "time-out"])
def test_a_failed_evaluation_leaves_nothing(tmp_path, temporary, ending):
    put(tmp_path, {"fit.sh": f'mkdir d; echo > d/left; chmod 0 d; echo > "$TMPDIR/left"; {ending}'})
    objective = built(tmp_path, more="timeout = 1").objective
    with pytest.raises(UserError, match=r"signal 9|time-out") as failure:
        objective.loss(MIDDLE, 0)
    assert [path.name for path in temporary.rglob("*/*") if path.is_file()] == ["fit.sh"]
    del objective, failure
    gc.collect()
    assert not list(temporary.iterdir())


def test_what_kill_9_leaves_is_removed_by_the_next_start_and_a_live_folder_is_not(shell, temporary):
    put(shell.folder, {"fit.sh": "echo > left; sleep 60"})
    shell.write("run.toml", toml())
    server, live = shell.serve("--workers", 2, TMPDIR=str(temporary)), scratch.Folder()
    wait_for(lambda: list(temporary.rglob("left")))
    family = [server.process, *server.descendants()]
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in family:
            os.kill(process.pid, number)
    server.wait()
    assert list(temporary.rglob("left"))

    put(shell.folder, {"fit.sh": WRAPPER, "run.toml": toml(more="[stop]\ngenerations = 1")})
    shell.serve("--amend", TMPDIR=str(temporary)).succeed()
    assert {path.stem for path in temporary.iterdir()} == {live.path.name}


def test_a_run_that_began_on_0_3_0_does_not_go_on_without_a_file_that_it_needs(tmp_path):
    put(tmp_path, {"fit.sh": FIT, "obs.txt": "3"})
    run = RunFile.parse(toml(["obs.txt"]), tmp_path)
    found = build(run.proposal, run.local).description
    digests = {part: found.digests[part] for part in ("start", "bounds")}
    earlier = RunFile.parse(toml(), tmp_path)
    stage = earlier.genesis(found.model_copy(update={"digests": digests, "local": ["program"]}))
    with pytest.raises(UserError, match=re.escape('files = ["obs.txt"]')):
        build(stage.contents, earlier.local)
