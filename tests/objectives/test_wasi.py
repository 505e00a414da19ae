"""The `command` objective with WebAssembly programs."""

import gc
import sys
import tempfile

import numpy as np
import psutil
import pytest

from benchmarks.shared.commands import wait_for
from seedswarm.core.errors import UserError
from seedswarm.objectives.builtin.command.objective import Command
from seedswarm.objectives.compare import COMPILED_FILES, MODEL_FILES, PORTABLE
from seedswarm.objectives.local import Named
from seedswarm.objectives.programs.command_line import is_wasi
from seedswarm.objectives.programs.process import Process
from seedswarm.objectives.programs.wasi import guests
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from support import alive
from support.wasi import FOLDER, TEMPORARY, module, program

X = {"x": {"min": 0, "max": 10}}
MIDDLE = np.array([0.5])
ONE = "(call $print #1)"
# Does the rest only if x is 0.0, so that one module both fails and succeeds.
AT_ZERO = f"(drop (call $read #0)) (if (i32.ne (i32.load8_u #8194) #48) (then {ONE} return))"
WRITE_FOR_EVER = "(loop $more (call $write (local.get $file) #8192 #65536) (br $more))"


def command(folder, code, line="model.wasm", files=None, **keys):
    (folder / "model.wasm").write_bytes(program(code) if isinstance(code, str) else code)
    return Command(program=Named(line, folder), parameters=X, files=files and Named(files, folder), **keys)


def failure(objective, point=0.0):
    with pytest.raises(UserError) as caught:
        objective.loss(np.array([point]), 7)
    return str(caught.value)


def host_of(objective):
    return objective._program._guests._host._child.pid


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("model.wasm", True),
        ("'my model.WASM' in.txt", True),
        ("./build/model.wasm --fast", True),
        ("wasmtime model.wasm", False),
        ("model.wasm.exe", False),
        ("'model.wasm", False),
        ("", False),
    ],
)
def test_the_first_word_says_whether_a_program_is_webassembly(text, expected):
    assert is_wasi(text) is expected


def test_a_guest_gets_the_line_and_its_arguments_and_no_environment(tmp_path):
    code = """
        (call $copy #0 #2)
        (drop (call $argument_sizes #500 #504)) (drop (call $arguments #600 #8192))
        (call $write #2 #8192 (i32.load #504))
        (drop (call $environment_sizes #500 #504)) (call $print (i32.load #500))
        (call $exit #-1)
    """
    assert failure(command(tmp_path, code, f'"{tmp_path / "model.wasm"}" --fast $HOME'), 0.3) == (
        "model.wasm exited with status -1; its errors ended: x=3.0 sample=7 | model.wasm --fast $HOME; "
        "its output ended: 0"
    )


def test_residuals_and_figures_are_read_without_a_last_line_end(tmp_path):
    objective = command(tmp_path, "(call $write #1 'peak = 2\nresiduals = 3 -4')")
    assert objective.residuals(MIDDLE, 0).tolist() == [3, -4]
    assert objective.report(MIDDLE) == {"x": 5, "peak": 2}


def test_a_guest_may_compare(tmp_path):
    objective = command(tmp_path, "(call $print (call $read #0))", compare=True)
    assert objective.compare(MIDDLE, MIDDLE, 7) == len("a.x=5.0 b.x=5.0 sample=7\n")


def test_each_evaluation_has_new_memory_and_files_in_the_same_host(tmp_path):
    (tmp_path / "in.txt").write_bytes(b"given = 1\n")
    code = f"""
        (call $copy (call $open #{FOLDER} 'in.txt' #0) #1)
        (call $write (call $open #{FOLDER} 'in.txt' #1) 'given = 2\n')
        (if (i32.ge_s (call $open #{TEMPORARY} 'left' #0) #0) (then unreachable))
        (if (i32.lt_s (call $open #{TEMPORARY} 'left' #1) #0) (then unreachable))
        (call $print (call $next))
    """
    objective, hosts = command(tmp_path, code, files="in.txt"), set()
    for _ in range(3):
        assert (objective.loss(MIDDLE, 0), objective.report(MIDDLE)["given"]) == (1, 1)
        hosts.add(host_of(objective))
    assert len(hosts) == 1 and (tmp_path / "in.txt").read_bytes() == b"given = 1\n"


def test_a_kept_guest_keeps_its_memory_until_it_ends(tmp_path):
    code = """
        (loop $line (drop (call $read #0)) (call $print (call $next)) (br_if $line (i32.lt_u (global.get $count) #3)))
        (drop (call $read #0)) unreachable
    """
    objective = command(tmp_path, code, keep_running=True)
    assert [objective.loss(MIDDLE, 0) for _ in range(3)] == [1, 2, 3]
    assert failure(objective).startswith("model.wasm trapped: wasm `unreachable` instruction executed")
    assert objective.loss(MIDDLE, 0) == 1


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("(call $write #2 'diverged') (call $exit #3)", "exited with status 3; its errors ended: diverged"),
        ("(drop (i32.load #-8))", "trapped: out of bounds memory access, in main"),
        ("(call $main)", "trapped: call stack exhausted, in "),
        ("(call $write #1 #-8 #4)", "was stopped: "),
        ("(call $exit #0)", "printed nothing"),
    ],
    ids=["status", "memory", "stack", "bad call", "silent"],
)
def test_a_failure_gives_its_cause_and_leaves_the_host_fit_for_more(tmp_path, code, said):
    objective = command(tmp_path, f"{AT_ZERO} {code}")
    assert failure(objective).startswith(f"model.wasm {said}")
    host = host_of(objective)
    assert objective.loss(MIDDLE, 0) == 1 and host_of(objective) == host


@pytest.mark.parametrize(
    "code",
    [
        "(loop $ever (br $ever))",
        "(call $sleep (i64.const 600))",
        f"(local.set $file #2) {WRITE_FOR_EVER}",
    ],
    ids=["loops", "sleeps", "prints"],
)
def test_a_time_out_ends_a_guest_and_nothing_is_compiled_again(tmp_path, monkeypatch, code):
    objective = command(tmp_path, f"{AT_ZERO} {code}", timeout=0.5)
    monkeypatch.delattr(guests, "_compile")
    assert "gave no answer within the time-out of 0.5 s" in failure(objective)
    assert not alive(host_of(objective))
    objective._timeout = None
    assert objective.loss(MIDDLE, 0) == 1


def test_a_host_that_was_killed_while_idle_is_replaced_and_goes_with_its_objective(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    objective = command(tmp_path, ONE)
    objective.loss(MIDDLE, 0)
    killed = objective._program._guests._host
    psutil.Process(host_of(objective)).kill()
    wait_for(lambda: killed.has_ended)
    assert objective.loss(MIDDLE, 0) == 1
    host = host_of(objective)
    del objective
    gc.collect()
    assert not alive(host) and not list(scratch.iterdir())


@pytest.mark.parametrize(
    ("code", "keep_running"),
    [
        (f"(local.set $file (call $open #{FOLDER} 'out' #1)) {WRITE_FOR_EVER}", False),
        (f"(local.set $file (call $open #{TEMPORARY} 'out' #1)) {WRITE_FOR_EVER}", True),
        (f"(call $write (call $open #{FOLDER} 'out' #1) #0 #131072) {ONE}", False),
        pytest.param(
            f"(local.set $file (call $open #{FOLDER} 'out' #1)) (drop (call $unlink #{FOLDER} 'out')) {WRITE_FOR_EVER}",
            False,
            marks=pytest.mark.skipif(sys.platform == "win32", reason="Windows does not list deleted files"),
        ),
    ],
    ids=["for ever", "kept", "at once", "deleted"],
)
def test_a_guest_may_write_only_so_much_beyond_its_files(tmp_path, monkeypatch, code, keep_running):
    monkeypatch.setattr(guests, "DEFAULT_BYTES", 100_000)
    (tmp_path / "large").write_bytes(bytes(200_000))
    objective = command(tmp_path, f"{AT_ZERO} {code}", files="large", keep_running=keep_running, timeout=10)
    assert failure(objective).startswith("model.wasm wrote over ")
    assert objective.loss(MIDDLE, 0) == 1


def test_memory_and_tables_stop_growing(tmp_path):
    code = "(loop $more (br_if $more (i32.ge_s (memory.grow #1) #0))) (call $print (memory.size))"
    assert command(tmp_path, code).loss(MIDDLE, 0) * 65536 == 2**31
    code = program("(call $print (table.grow (ref.null func) #2000000))", "(table 1 funcref)")
    assert command(tmp_path, code).loss(MIDDLE, 0) == 2**32 - 1


def test_a_guest_reaches_nothing_outside_its_folders(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    (secret := tmp_path / "secret").write_text("1")
    up = "../../../../secret"
    tries = {
        "own": f"(call $open #{FOLDER} 'model.wasm' #0)",
        "up": f"(call $open #{FOLDER} '{up}' #0)",
        "absolute": f"(call $open #{FOLDER} '{secret.as_posix()}' #0)",
        "made": f"(call $open #{TEMPORARY} '../made' #1)",
        "link": f"(i32.sub #0 (call $symlink '{up}' #{FOLDER} 'link'))",
    }
    code = "".join(
        f"(call $write #1 '{name} = ') (call $print (i32.ge_s {each} #0))" for name, each in tries.items()
    )
    objective = command(tmp_path, code + ONE)
    assert objective.report(MIDDLE) == {"x": 5, "own": 1, "up": 0, "absolute": 0, "made": 0, "link": 0}
    assert (objective._program._folder.path / up).samefile(secret)


def test_a_guest_that_spoils_its_own_module_is_still_run_as_it_was(tmp_path):
    objective = command(tmp_path, f"(call $write (call $open #{FOLDER} 'model.wasm' #1) 'junk') {ONE}")
    assert objective.loss(MIDDLE, 0) == 1
    objective._program._guests._host.close()
    assert objective.loss(MIDDLE, 0) == 1


def test_random_bytes_and_the_date_depend_on_the_sample_alone(tmp_path):
    objective = command(tmp_path, "(drop (call $random #500 #4)) (call $print (i32.load #500))")
    first, again, other = (objective.loss(np.array([x]), sample) for x, sample in ((0, 1), (1, 1), (0, 2)))
    assert first == again != other
    seconds = "(i32.wrap_i64 (i64.div_u (i64.load #504) (i64.const 1000000000)))"
    objective = command(tmp_path, f"(drop (call $clock #0 (i64.const 0) #504)) (call $print {seconds})")
    assert objective.loss(MIDDLE, 1234567) == 1234567


@pytest.mark.parametrize("call", ["$random #-4 #8", "$random #131070 #4", "$clock #1 (i64.const 0) #131068"])
def test_a_call_with_an_address_beyond_memory_is_refused(tmp_path, call):
    assert command(tmp_path, f"(call $print (call {call}))").loss(MIDDLE, 0) == 21


def test_relaxed_simd_is_not_left_to_the_processor(tmp_path):
    # x86's own instruction gives 2147483648.
    truncated = "(i32x4.relaxed_trunc_f32x4_s (f32x4.splat (f32.convert_i32_u (i32.sub #0 (call $next)))))"
    assert command(tmp_path, f"(call $print (i32x4.extract_lane 0 {truncated}))").loss(MIDDLE, 0) == 2**31 - 1


RUNNABLE = '(memory (export "memory") 1) (func (export "_start"))'


@pytest.mark.parametrize(
    ("code", "said"),
    [
        (b"#!/bin/sh\necho 1\n", "is no WebAssembly module"),
        (f"(module {RUNNABLE})".encode(), "is no WebAssembly module"),
        (b"", "is no WebAssembly module"),
        (program(ONE)[:-20], "is damaged"),
        (module("(component)"), "is a component"),
        (module('(module (memory (export "memory") 1))'), "has no `_start`"),
        (module('(module (func (export "_start")))'), "does not export its `memory`"),
        (module('(module (memory (export "memory") 40000) (func (export "_start")))'), "starts with 2.6 GB"),
        (module('(module (memory (export "memory") 1 1 shared) (func (export "_start")))'), "threads"),
        (
            module(f'(module (import "env" "system" (func)) {RUNNABLE})'),
            "imports env.system, which WASI lacks",
        ),
        (module(f'(module (import "W" "sock_open" (func)) {RUNNABLE})'), "sock_open"),
        (module(f'(module (import "env" "emscripten_resize_heap" (func)) {RUNNABLE})'), "Emscripten"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_module_that_cannot_run_is_refused_at_once(tmp_path, code, said):
    (tmp_path / "model.wasm").touch(0o755)
    with pytest.raises(UserError, match=r"^objective\.program: model\.wasm [^\n]*$") as caught:
        command(tmp_path, code)
    assert said in str(caught.value)


def test_compiling_may_take_only_so_much_memory(tmp_path, monkeypatch):
    code = (
        f"from {guests.__package__} import compiler; compiler.runtime.MEMORY_BYTES = 10**6; compiler.main()"
    )
    monkeypatch.setattr(guests, "_child", lambda name, path: Process([sys.executable, "-c", code, str(path)]))
    with pytest.raises(UserError, match=r"model\.wasm takes over 1\.0 MB of memory to compile"):
        command(tmp_path, "(call $print (call $next))" * 20_000)


def test_files_that_a_guest_could_not_reach_are_refused(tmp_path):
    (folder := tmp_path / "run").mkdir()
    (data := tmp_path / "data.csv").write_text("1")
    for keys in ({"files": "../data.csv"}, {"files": f'"{data}"'}, {"line": f'model.wasm "{data}"'}):
        with pytest.raises(UserError, match=r"sees only its private folder, and so not .*data\.csv; move"):
            command(folder, ONE, **keys)
    with pytest.raises(UserError, match=r"other\.wasm' is no file; build it"):
        command(folder, ONE, "other.wasm")


def test_every_node_needs_the_same_module_wherever_it_lies(tmp_path):
    (folder := tmp_path / "run").mkdir()
    digests = command(tmp_path, ONE).digests()
    above = Command(program=Named("../model.wasm", folder), parameters=X)
    assert above.loss(MIDDLE, 0) == 1 and above.digests() == digests
    assert PORTABLE in digests and COMPILED_FILES not in digests
    assert command(tmp_path, "(call $print #2)").digests()[MODEL_FILES] != digests[MODEL_FILES]


def test_a_program_that_lists_folders_is_not_taken_for_portable(tmp_path):
    lists = '(import "W" "fd_readdir" (func (param i32 i32 i32 i64 i32) (result i32)))'
    assert PORTABLE not in command(tmp_path, program(ONE, lists)).digests()


def test_the_check_before_a_run_finds_an_unlisted_file(tmp_path):
    (tmp_path / "model.wasm").write_bytes(program(f"(call $copy (call $open #{FOLDER} 'obs.txt' #0) #1)"))
    (tmp_path / "obs.txt").write_text("4")
    text = "[objective]\nuse = 'command'\nprogram = 'model.wasm'\nparameters = { x = { min = 0, max = 1 } }\n"
    with pytest.raises(UserError, match=r'needs obs\.txt.*files = \["obs\.txt"\]'):
        InProcessRun.of(RunFile.parse(text, tmp_path))
    problem = InProcessRun.of(RunFile.parse(text + "files = ['obs.txt']", tmp_path)).problem
    assert problem.objective.loss(MIDDLE, 0) == 4 and PORTABLE in problem.description.digests
