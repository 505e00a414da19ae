"""Holds the `cma` and format 2 sections of docs/reference/format.md to the library. `replayer.py` follows the page."""

from hashlib import sha256

import numpy as np
import pytest

import seedswarm
from seedswarm.storage.seeds_file import SeedsFile
from support.arithmetic import SEED
from support.replayer import replay_file


def terraces(x, sample=0):
    """Rugged, with a plateau and a region that fails, so that every kind of step is taken."""
    return np.nan if x[0] > 0.6 else max(float(np.sum((x - 0.3) ** 2 + 0.02 * np.sin(40 * x))), 0.05)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("keys", "limits"),
    [
        ({}, {}),
        ({"bounds": (-1, 0.35), "quasi_newton": False}, {"lower": [-1] * 5, "upper": [0.35] * 5}),
        (
            {"bounds": (-3, 3), "integrality": [0, 1, 0, 0, 0]},
            {"lower": [-3, -3.499, -3, -3, -3], "whole": [1]},
        ),
        ({"dimensions": 3}, {}),
        ({"dimensions": 2, "noise": "walsh", "quasi_newton": False}, {}),
        ({"population": 258}, {}),
        ({"noisy": True}, {}),
        ({"workers": 80}, {}),
    ],
)
def test_the_page_replays_real_runs(dtype, keys, limits, tmp_path):
    start = np.linspace(-0.2, 0.09, 5).astype(dtype)
    limits = limits | ({"upper": [-low for low in limits["lower"]]} if "whole" in limits else {})
    result = seedswarm.minimize(
        terraces, start, strategy="cma", seed=SEED, tol=0, maxfev=1500 + 2500 * bool(limits), **keys
    )
    result.save(tmp_path / "model.seeds")
    digest, kinds = replay_file((tmp_path / "model.seeds").read_bytes(), start.tolist(), **limits)
    assert digest == sha256(result.x.tobytes()).hexdigest()
    # On one worker, two descents may agree before CMA-ES has begun.
    descends = not keys.keys() & {"quasi_newton", "noisy"}
    assert "composite" in kinds if descends and "workers" not in keys else {0, 7} <= kinds
    assert ("composite with a ranking or a jump" in kinds) == ("workers" in keys)


@pytest.mark.parametrize("noise", ["walsh", "gaussian", "coordinate"])
def test_the_page_replays_a_candidate_path_to_a_probe(noise, tmp_path):
    start = np.zeros(5, np.float32)
    result = seedswarm.minimize(terraces, start, noise=noise, sigma=0.1, learning_rate=1e-3, maxiter=3)
    result.save(tmp_path / "model.seeds")
    data = (tmp_path / "model.seeds").read_bytes()
    assert SeedsFile.from_bytes(data).candidate_path.probes
    assert replay_file(data, start.tolist())[0] == sha256(result.x.tobytes()).hexdigest()
