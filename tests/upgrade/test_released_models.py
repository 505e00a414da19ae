"""The `.seeds` files that each release wrote."""

import json
from hashlib import sha256

import numpy as np
import pytest

import seedswarm
from seedswarm.storage import seeds_file
from seedswarm.storage.seeds_file import SeedsFile
from support import ROOT

RELEASED = ROOT / "tests/released"
DIGESTS = json.loads((RELEASED / "digests.json").read_text())


@pytest.mark.parametrize("name", sorted({*DIGESTS, *(path.name for path in RELEASED.glob("*.seeds"))}))
def test_released_models_replay(name):
    given = {"x0": np.zeros(5)} if name.endswith(("detour.seeds", "spsa.seeds")) else {}
    given |= {"x0": [0.5], "bounds": [(0, 1)]} if name.endswith("ranges.seeds") else {}
    assert sha256(seedswarm.load(RELEASED / name, **given).tobytes()).hexdigest() == DIGESTS[name]


@pytest.mark.parametrize("name", sorted(DIGESTS))
def test_a_released_model_is_written_again_in_the_newest_format_and_loses_nothing(name):
    model = SeedsFile.read(RELEASED / name)
    assert (model.to_bytes()[8], SeedsFile.from_bytes(model.to_bytes())) == (seeds_file.VERSION, model)
