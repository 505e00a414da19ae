"""Stages of release 0.3.0, whose digest of a user's code left out some of the modules beside it."""

import pytest

from seedswarm.core.errors import UserError
from seedswarm.kits.pack import Packer
from seedswarm.kits.unpack import Kit
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from support.registered import REGISTER, RUN, paying, put

FIT = """\
import importlib
class Fit:
    def initial(self, seed): return [0.0, 0.0]
    def loss(self, x, sample): return float(sum((x - importlib.import_module("centre").AT) ** 2))
"""
# For each part, a run file, its code's file, and the digest that release 0.3.0 gave that.
RELEASED = {
    "code": (
        '[objective]\nuse = "fit.py:Fit"',
        "fit.py",
        "510a2e949e41fda96487f1dec8a2a7080f6c3bf405ac65d94137d6dbc5e3c6e8",
    ),
    "register": (RUN, "register.py", "8a1e31f6fac0d03c5d940b564f6251a288da2694a379f2c5e7e92512a64473ba"),
}


@pytest.mark.parametrize("part", RELEASED)
def test_unchanged_code_has_the_stages_digest_and_suits_it_as_a_kit(tmp_path, part):
    text, file, digest = RELEASED[part]
    put(tmp_path, {"fit.py": FIT, "centre.py": "AT = 1", "paying.py": paying(1)})
    (tmp_path / "register.py").write_bytes(REGISTER.encode())
    run = RunFile.parse(text, tmp_path)
    today = build(run.proposal, run.local).description
    assert today.digests[part] != digest
    stage = run.genesis(today.model_copy(update={"digests": today.digests | {part: digest}})).contents
    assert build(stage, run.local).description.digests[part] == digest

    Packer(run, tmp_path, []).write(tmp_path / "run.kit")
    Kit.unpack(tmp_path / "run.kit", tmp_path).check(stage)

    (tmp_path / file).write_text((tmp_path / file).read_text() + "edited = 1\n")
    with pytest.raises(UserError, match="differs from the run"):
        build(stage, run.local)
