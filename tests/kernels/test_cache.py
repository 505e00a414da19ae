"""numba's cache on disk."""

import os
import shutil
import subprocess
import sys

from support import ROOT

STEP = """
import numpy as np
from seedswarm.kernels import loops
state = np.zeros((3, 1))
loops.update(state, 0, np.ones(1), 1, np.array([1.0, 1, 0, 1, 0, 1]))
print(state[0, 0], sum(loops.update.stats.cache_hits.values()))
"""


def test_a_kernel_is_compiled_again_when_a_constant_in_another_file_changes(tmp_path):
    shutil.copytree(ROOT / "seedswarm", tmp_path / "seedswarm", ignore=shutil.ignore_patterns("__pycache__"))

    def step():
        env = os.environ | {"PYTHONDONTWRITEBYTECODE": "1"}
        value, hits = subprocess.check_output([sys.executable, "-c", STEP], cwd=tmp_path, env=env).split()
        return float(value), int(hits)

    assert [step(), step()] == [(1 / (1 + 2.0**-27), 0), (1 / (1 + 2.0**-27), 1)]
    constants = tmp_path / "seedswarm/core/arithmetic/optimiser.py"
    constants.write_bytes(constants.read_bytes().replace(b"2.0**-27", b"2.0**-17"))
    assert step() == (1 / (1 + 2.0**-17), 0)
