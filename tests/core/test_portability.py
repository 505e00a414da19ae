"""The core and replay, where compiled packages cannot be imported, as in a browser."""

import json
import os
import subprocess
import sys

import pytest

from support import ROOT, alone, customised, run_text

WITHOUT = "import sys; sys.modules.update(dict.fromkeys(['numba', 'llvmlite', 'grpc', 'psutil']))\n"
IMPORT_ALL = """
import importlib, json, pkgutil, sys
before = set(sys.modules)
import seedswarm.core
for module in pkgutil.walk_packages(seedswarm.core.__path__, "seedswarm.core."):
    importlib.import_module(module.name)
print(json.dumps(sorted(set(sys.modules) - before)))
"""
NEEDED_BY_PYDANTIC = {"pydantic_core", "annotated_types", "typing_extensions", "typing_inspection"}


def python(program, *arguments):
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST")}
    ended = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=ROOT, env=env, capture_output=True, text=True
    )
    assert ended.returncode == 0, ended.stdout + ended.stderr
    return ended.stdout


def test_the_core_imports_only_numpy_pydantic_and_protobuf():
    modules = json.loads(python(IMPORT_ALL))
    packages = {
        name.partition(".")[0] for name in modules if not name.startswith("_")
    } - sys.stdlib_module_names
    assert packages - NEEDED_BY_PYDANTIC == {"seedswarm", "numpy", "pydantic", "google"}
    beyond = {
        name for name in modules if name.startswith("seedswarm.") and not name.startswith("seedswarm.core")
    }
    assert beyond == {"seedswarm.upgrade", "seedswarm.upgrade.formats"}


def test_released_models_replay_and_the_conversation_holds_without_numba_grpc_and_psutil():
    tests = "tests/upgrade/test_released_models.py", "tests/core/test_protocol.py"
    output = python(
        WITHOUT + "import pytest; sys.exit(pytest.main())", "-q", "-p", "no:cacheprovider", *tests
    )
    assert " passed" in output and "skipped" not in output


@pytest.mark.parametrize("strategy", ["population = 16", 'use = "cma"'])
def test_a_node_without_numba_ends_with_the_same_bits_as_its_anchor(shell, strategy):
    shell.write("run.toml", text := run_text(70, strategy))
    server = shell.serve("--wait-for", 1)
    node = shell.join(
        shell.invites(server)[0], "node", **customised(shell, "import sys; sys.modules['numba'] = None")
    )
    assert alone(text)[1] in node.succeed()
    server.succeed()
    assert shell.node("node")["state"] == "trusted"
