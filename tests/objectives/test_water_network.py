"""Real C programs as WebAssembly: examples/water_network, and a few small ones. They need `ziglang` and pip's index."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

from benchmarks.overheads import webassembly
from seedswarm.objectives.builtin.command.objective import Command
from seedswarm.objectives.local import Named
from support import blocks, water_network
from support.guide import files_of

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1200), pytest.mark.xdist_group("zig")]
HEADERS = "".join(f"#include <{name}.h>\n" for name in ("stdio", "stdlib", "time", "unistd"))


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    shutil.copytree(
        water_network.EXAMPLE, folder, ignore=shutil.ignore_patterns("model.*"), dirs_exist_ok=True
    )
    subprocess.run([sys.executable, folder / "build.py", "--native"], check=True)
    return folder


def compile_c(folder, body):
    compile_source(folder, f"{HEADERS}int main(void) {{ double x; long sample; {body} }}")


def compile_source(folder, text):
    (folder / "model.c").write_text(text)
    words = "-m", "ziglang", "cc", "-target", "wasm32-wasi", "-O2", "model.c", "-o", "model.wasm"
    subprocess.run([sys.executable, *words], cwd=folder, check=True)


def command(folder, body, **keys):
    compile_c(folder, body)
    return Command(program=Named("model.wasm", folder), parameters={"x": {"min": 0, "max": 10}}, **keys)


def test_epanet_computes_what_its_native_build_does(built):
    point = np.array([0.3, 0.6, 0.5, 0.7, 0.8])
    portable, native = (
        webassembly.command(name, built).residuals(point, 0) for name in ("model.wasm", "./model.exe")
    )
    assert len(portable) == 192 and np.abs(portable).max() > 1
    assert portable == pytest.approx(native, abs=0.05)


def test_a_swarm_calibrates_epanet_through_a_kit(shell, built):
    found = water_network.calibrate(shell, built)
    assert found.reason.startswith("converged") and found.by_volunteers and found.states == ["trusted"] * 2
    assert found.values == pytest.approx(water_network.TRUTH, rel=0.02)


def test_the_manuals_program_in_c_gives_the_guides_answer(shell):
    for name, text in files_of("calibrate").items():
        shell.write(name, text.replace("python3 cooling.py", "model.wasm"))
    compile_source(shell.folder, blocks("docs/reference/webassembly.md", "c")[0])
    values = shell.json("simulate", "cooling.toml", "--nodes", 1)["best"]["values"]
    assert values == pytest.approx({"first": 90.0928, "rate": 0.0803425, "room": 21.0589}, rel=1e-4)


def test_c_finds_its_files_and_a_temporary_folder_and_nothing_above(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/in.txt").write_text("3")
    body = r"""
        double factor;
        scanf("x=%lf", &x);
        fscanf(fopen("data/in.txt", "r"), "%lf", &factor);
        FILE *file = fopen("/tmp/product", "w");
        fprintf(file, "%g", x * factor);
        fclose(file);
        fscanf(fopen("/tmp/product", "r"), "%lf", &x);
        printf("escapes = %d\n%g\n", !!fopen("../out", "w") + !symlink("..", "up") + !!fopen("product", "r"), x);
    """
    objective = command(tmp_path, body, files=Named("data", tmp_path))
    assert objective.loss(np.array([0.5]), 0) == 15
    assert objective.report(np.array([0.5]))["escapes"] == 0


def test_c_may_keep_running(tmp_path):
    body = r'while (scanf(" x=%lf sample=%ld", &x, &sample) == 2) { printf("%g\n", x + sample); fflush(stdout); }'
    objective = command(tmp_path, body, keep_running=True)
    assert [objective.loss(np.array([0.5]), sample) for sample in range(3)] == [5, 6, 7]


def test_honest_nodes_are_not_set_aside_when_a_program_reads_the_clock(shell):
    body = r"""
        struct timespec now;
        scanf("x=%lf", &x);
        usleep(50000);
        clock_gettime(CLOCK_MONOTONIC, &now);
        printf("%.17g\n", 1 + (x - 3) * (x - 3) + 1e-18 * now.tv_nsec);
    """
    compile_c(shell.folder, body)
    keys = "use = 'command', program = 'model.wasm', parameters = { x = { min = 0, max = 10 } }"
    shell.write("run.toml", f"objective = {{ {keys} }}\nstop = {{ generations = 40 }}")
    shell.run("pack", "run.toml")
    server = shell.serve("--workers", 1, "--wait-for", 2)
    (invite,) = shell.invites(server)
    for node in [shell.join(invite, name, "--kit", "run.kit", "--yes") for name in "ab"]:
        node.succeed()
    server.succeed()
    assert [shell.node(name)["state"] for name in "ab"] == ["trusted"] * 2
    assert "set aside" not in server.out + server.err
