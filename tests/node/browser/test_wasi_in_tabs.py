"""A WebAssembly program gives the same answers in a browser as under wasmtime."""

import base64
import json
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest

from seedswarm.objectives.compare import PORTABLE
from support.pages import BROWSERS, launched
from support.wasi import FOLDER, TEMPORARY, module, program
from support.wasi_outcomes import outcomes
from support.wasi_tab import wasi_worker

PROGRAMS = Path(__file__).parent / "programs"
INPUTS = {"in.txt": b"given\n", "data/large": bytes(range(251)) * 500}
ONE = "(call $print #1)"
READ_LINE = "(drop (call $read #0))"
# The numbers in a row that random_calls.c prints.
ROW = 9

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="a tab gives the errors that Linux does")


@pytest.fixture(scope="module", params=BROWSERS)
def worker(request, tmp_path_factory):
    with launched(request.param) as browser, wasi_worker(browser, tmp_path_factory.mktemp("site")) as call:
        yield call


def built(name, folder, *options):
    language = "cc" if name.endswith(".c") else "c++"
    options += "-target", "wasm32-wasi", "-O2", "-s", "-fno-exceptions"
    words = [
        sys.executable,
        "-m",
        "ziglang",
        language,
        *options,
        PROGRAMS / name,
        "-o",
        folder / "built.wasm",
    ]
    subprocess.run(words, check=True)
    return (folder / "built.wasm").read_bytes()


def case(code, samples=(7,), files=None, line="model.wasm", **keys):
    files = {"model.wasm": program(code) if isinstance(code, str) else code} | (files or {})
    encoded = {name: base64.b64encode(content).decode() for name, content in files.items()}
    keys = {"parameters": {"x": {"min": 0, "max": 10}}} | keys
    return json.dumps({"files": encoded, "line": line, "keys": keys, "samples": list(samples)})


def in_tab(worker, code, **more):
    return json.loads(worker("outcomes", case(code, **more)))


def both(worker, code, **more):
    return in_tab(worker, code, **more), json.loads(outcomes(case(code, **more)))


def agreed(worker, code, **more):
    """The answers, once they and the digests are seen to be the same in both places."""
    tab, native = both(worker, code, **more)
    assert tab == native
    return tab["answers"]


@on_linux
@pytest.mark.parametrize(
    "samples", [range(20), pytest.param(range(20, 1000), marks=pytest.mark.slow)], ids=len
)
def test_system_calls_made_at_random_give_the_same_results(worker, tmp_path, samples):
    code = built("random_calls.c", tmp_path, "-nostdlib", "-ffreestanding")
    tab, native = both(worker, code, samples=samples, files=INPUTS)
    assert tab["digests"] == native["digests"] and PORTABLE in tab["digests"]
    for sample, *answers in zip(samples, tab["answers"], native["answers"], strict=True):
        ours, theirs = (np.reshape(answer, (-1, ROW)).tolist() for answer in answers)
        assert ours == theirs, f"sample {sample}"


@on_linux
@pytest.mark.slow
def test_a_program_that_uses_the_c_library_gives_the_same_residuals(worker, tmp_path):
    files, line = INPUTS | {"data/large": bytes(range(251)) * 5000}, "model.wasm --name 'Zoë B'"
    code = built("simulator.c", tmp_path)
    first, other, again = agreed(worker, code, samples=[3, 2**31 - 1, 3], files=files, line=line)
    assert first == again != other and isinstance(first, list)


@pytest.mark.slow
@pytest.mark.parametrize("keep_running", [False, True])
def test_a_program_in_c_plus_plus_gives_the_same_residuals(worker, tmp_path, keep_running):
    answers = agreed(worker, built("streams.cpp", tmp_path), samples=[1, 2, 1], keep_running=keep_running)
    assert answers[0] == answers[2] != answers[1] and len(answers[0]) == 2


@pytest.mark.slow
def test_the_water_network_has_the_same_residuals(worker):
    folder = Path(__file__).parents[3] / "examples" / "water_network"
    if not (folder / "model.wasm").exists():
        pytest.skip("needs examples/water_network/build.py to have been run")
    answers = agreed(
        worker,
        (folder / "model.wasm").read_bytes(),
        samples=range(11),
        files={name: (folder / name).read_bytes() for name in ("network.inp", "observed.csv")},
        line="model.wasm network.inp observed.csv",
        parameters=tomllib.loads((folder / "water_network.toml").read_text())["objective"]["parameters"],
    )
    assert all(isinstance(answer, list) for answer in answers)


def test_a_program_that_lists_folders_is_not_taken_for_portable(worker):
    lists = '(import "W" "fd_readdir" (func (param i32 i32 i32 i64 i32) (result i32)))'
    assert PORTABLE not in in_tab(worker, program(ONE, lists))["digests"]


def test_each_guest_has_its_own_view_of_a_large_file(worker):
    code = f"""
        (local.set $file (call $open #{FOLDER} 'large' #0))
        (loop $more (br_if $more (i32.eq (call $read (local.get $file)) #4096)))
        (call $write #1 'residuals = ') (call $write #1 #8192 (i32.load #8))
        (call $copy (call $open #{FOLDER} 'large' #0) #1)
        (call $write (call $open #{FOLDER} 'large' #1) '9')
    """
    files = {"large": b"1".ljust((1 << 20) + 4096) + b"2 "}
    assert agreed(worker, code, samples=[1, 2], files=files) == [[2, 1], [2, 1]]


def test_the_date_and_the_arguments_are_the_same(worker):
    code = """
        (drop (call $clock #0 (i64.const 0) #504)) (call $write #1 'residuals = ')
        (call $print (i32.wrap_i64 (i64.div_u (i64.load #504) (i64.const 1000000000))))
        (drop (call $argument_sizes #500 #504)) (call $print (i32.load #500)) (call $print (i32.load #504))
    """
    assert agreed(worker, code, samples=[2**31 - 1], line="model.wasm 'Zoë B'") == [[2**31 - 1, 2, 18]]


def test_a_program_that_keeps_running_is_stopped_at_its_next_line(worker):
    code = """
        (drop (call $random #500 #4))
        (loop $line (call $print (i32.xor (call $read #0) (i32.load #500))) (br $line))
    """
    first, longer, again = agreed(worker, code, samples=[1, 12, 2], keep_running=True)
    assert first == again != longer


def test_one_that_holds_back_its_answer_fails_at_once(worker):
    code = f"{READ_LINE} (call $write #1 '5') {READ_LINE}"
    answers = in_tab(worker, code, keep_running=True)["answers"]
    assert answers == ["model.wasm waited for another line before it answered"]


@pytest.mark.parametrize(
    ("code", "keys", "said"),
    [
        (
            "(call $copy #0 #2) (call $write #1 'a\r\nb\rc') (call $exit #-1)",
            {},
            "status -1; its errors ended",
        ),
        (f"{READ_LINE} (call $write #2 'gone')", {"keep_running": True}, "status 0 before it answered"),
        ("(call $sleep (i64.const 600))", {"timeout": 0.2}, "within the time-out of 0.2 s"),
    ],
    ids=["status", "ends", "sleeps"],
)
def test_a_failure_is_worded_the_same(worker, code, keys, said):
    assert said in agreed(worker, code, **keys)[0]


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("(drop (i32.load #-8))", "trapped: "),
        ("(call $main)", "trapped: call stack exhausted"),
        ("(call $write #1 #-8 #4)", "was stopped: "),
        ("(drop (call $argument_sizes #501 #504))", "was stopped: "),
        (f"(drop (call $open #{FOLDER} 'a' #16))", "was stopped: "),
    ],
    ids=["memory", "stack", "address", "alignment", "flags"],
)
def test_a_crash_fails_in_both_places(worker, code, said):
    for outcome in both(worker, f"{ONE} {code}", samples=[1, 2]):
        assert [answer[: len(said) + 11] for answer in outcome["answers"]] == [f"model.wasm {said}"] * 2


def test_a_time_out_is_left_to_the_workers_alarm(worker):
    assert in_tab(worker, ONE, timeout=12.5)["answers"] == [1]
    cause = "model.wasm gave no answer within the time-out of 12.5 s, which objective.timeout sets"
    assert worker("lastAlarm") == {"seconds": 12.5, "cause": cause, "isCleared": True}


def test_a_guest_cannot_catch_its_own_exit(worker):
    code = f"(block $caught (try_table (catch_all $caught) {ONE} (call $exit #0))) (call $print #2)"
    assert agreed(worker, code) == [1]


def test_memory_and_tables_stop_growing_at_the_same_size(worker):
    code = """
        (call $write #1 'residuals = ')
        (call $print (memory.grow #32767)) (call $print (memory.grow #32766)) (call $print (memory.grow #1))
        (call $print (table.grow (ref.null func) #1000000)) (call $print (table.grow (ref.null func) #9))
    """
    refused = 2**32 - 1
    assert agreed(worker, program(code, "(table 1 funcref)")) == [[refused, 2, refused, refused, 1]]


def test_a_models_own_tmp_serves_as_the_temporary_folder(worker):
    code = f"(call $copy (call $open #{FOLDER} 'tmp/given' #0) #1) (call $print (call $open #{TEMPORARY} 'a' #1))"
    assert agreed(worker, code, files={"tmp/given": b"residuals = 5 "}) == [[5, 2**32 - 1]]


def test_a_guest_may_write_only_so_much(worker):
    grow = '(import "W" "fd_filestat_set_size" (func $grow (param i32 i64) (result i32)))'
    fill = f"""
        (local.set $file (call $open #{FOLDER} 'out' #1)) (drop (call $unlink #{FOLDER} 'out'))
        (drop (call $grow (local.get $file) (i64.const 1500000000)))
    """
    assert in_tab(worker, program(fill + ONE, grow), samples=[1, 2])["answers"] == [1, 1]
    assert in_tab(worker, program(fill * 2 + ONE, grow))["answers"] == ["model.wasm wrote over 2.0 GB"]


@pytest.mark.slow
def test_a_guest_that_prints_residuals_for_ever_is_stopped(worker):
    code = f"(loop $ever (call $write #1 'residuals = {'1 ' * 200}\n') (br $ever))"
    assert in_tab(worker, code)["answers"][0].startswith("model.wasm printed more residuals than the limit")


def test_relaxed_simd_is_refused_but_not_a_constant_with_its_bytes(worker):
    relaxed = "(call $print (i32x4.extract_lane 0 (i32x4.relaxed_trunc_f32x4_s (f32x4.splat (f32.const 2)))))"
    assert "model.wasm uses relaxed SIMD" in in_tab(worker, relaxed)["refused"]
    assert b"\xfd\x81\x02" in (
        code := program(relaxed.replace("relaxed_trunc", "trunc_sat") + "(drop #33021)")
    )
    assert in_tab(worker, code)["answers"] == [2]


@pytest.mark.parametrize(
    "code", [program(ONE)[:-20], module("(component)"), b""], ids=["cut", "component", "empty"]
)
def test_a_module_that_the_browser_cannot_compile_is_refused(worker, code):
    assert in_tab(worker, code)["refused"].startswith(
        "objective.program: this browser cannot compile model.wasm ("
    )
