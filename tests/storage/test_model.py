import json
import struct
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from random import Random

import numpy as np
import pytest

import seedswarm
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.errors import UserError
from seedswarm.storage.seeds_file import SeedsFile
from support import ROOT

RELEASED = ROOT / "tests/released"
SEARCHES = ["gradient", "vote", "subspace", "snake"]


def released(strategy):
    return SeedsFile.read(RELEASED / f"0.1.0-{strategy}.seeds")


def sealed(content):
    return bytes(content) + sha256(content).digest()


def with_genesis(model, change):
    fields = json.loads(model.genesis.data)
    change(fields)
    return replace(model, genesis=Genesis(json.dumps(fields).encode(), model.genesis.contents))


def refusal(data):
    with pytest.raises(UserError) as caught:
        SeedsFile.from_bytes(data)
    assert str(caught.value).isprintable()
    return str(caught.value)


def test_a_vote_model_is_a_byte_a_generation():
    model = released("vote")
    assert len(model.body) == model.generation == 20
    assert len(model.to_bytes()) - 20 < 1024


@pytest.mark.parametrize("strategy", SEARCHES)
def test_every_cut_and_every_damaged_byte_is_refused(strategy):
    data = released(strategy).to_bytes()
    assert "checksum" in refusal(data + b"\n")
    for at in range(len(data)):
        assert ("not a .seeds model" if at < 8 else "cut short") in refusal(data[:at])
        cause = "not a .seeds model" if at < 8 else "upgrade" if at < 10 else "damaged"
        assert cause in refusal(data[:at] + bytes([data[at] ^ 1 << at % 5 + 3]) + data[at + 1 :])


def test_a_copy_made_as_text_is_refused():
    assert "as text" in refusal(released("vote").to_bytes().replace(b"\r\n", b"\n"))


def test_a_newer_file_asks_for_an_upgrade():
    model = released("vote")
    assert "format 5" in refusal(model.to_bytes()[:8] + b"\5\0 and any layout")
    for change in (
        lambda fields: fields.update(format=3),
        lambda fields: fields["strategy"].update(use="anneal"),
        lambda fields: fields["strategy"].update({"new\n\x1b[2Jkey": 1}),
    ):
        assert "newer seedswarm" in refusal(with_genesis(model, change).to_bytes())


@pytest.mark.parametrize(("at", "field"), [(8, b"\0\0"), (10, b"\xff\xff\0\0")])
def test_a_senseless_header_is_refused(at, field):
    content = bytearray(released("vote").to_bytes()[:-32])
    content[at : at + len(field)] = field
    assert "malformed" in refusal(sealed(content))


@pytest.mark.parametrize(
    ("strategy", "body", "cause"),
    [
        ("vote", bytes(19), "19 steps, not 20"),
        ("gradient", b"\0\0\0", "wrong length"),
        ("gradient", struct.pack("<fH", 1, 3) + bytes(2), "wrong length"),
        ("gradient", struct.pack("<fH", 1, 4) + bytes(4), "wrong length"),
        ("gradient", struct.pack("<fH", np.nan, 0), "size nan"),
        ("subspace", b"", "malformed"),
        ("subspace", b"\1\1", "1 totals for 5"),
        ("snake", b"\2\1", "malformed"),
        ("snake", b"\6" + b"\x7f" * 6, "out of range"),
    ],
)
def test_a_malformed_body_is_refused(strategy, body, cause):
    assert cause in refusal(replace(released(strategy), body=body).to_bytes())


def test_other_steps_do_not_match_the_digest():
    with pytest.raises(UserError, match="the run had"):
        replace(released("vote"), body=bytes([2]) * 20).parameters(Space(np.zeros(5)))


def test_another_start_is_refused():
    for start in (np.ones(5), np.zeros(6), np.zeros(5, np.float32)):
        with pytest.raises(UserError, match="differs"):
            seedswarm.load(RELEASED / "0.1.0-vote.seeds", x0=start)


@pytest.mark.parametrize("use", ["trap.py:Name", "trap:Name", "trap"])
def test_a_model_cannot_name_code(use, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    Path("trap.py").write_text("open('ran', 'w').close()")
    with_genesis(released("vote"), lambda fields: fields.update(use=use)).save(Path("m.seeds"))
    with pytest.raises(UserError, match="objective"):
        seedswarm.load("m.seeds")
    assert not Path("ran").exists()


def test_paths_that_cannot_be_used(tmp_path):
    for path in (tmp_path, tmp_path / "missing/m.seeds"):
        with pytest.raises(UserError, match="cannot read"):
            SeedsFile.read(path)
        with pytest.raises(UserError, match="cannot write"):
            released("vote").save(path)
    assert not any(tmp_path.iterdir())


ODD_VALUES = [
    None,
    True,
    -1,
    0,
    1,
    3,
    32,
    2**15,
    2**70,
    0.0,
    0.5,
    1e-300,
    1e18,
    1e300,
    np.nan,
    [],
    {},
    "",
    "\n",
]
ODD_VALUES += ["auto", "coordinate", "gaussian", "sgd", "backprop", "float32", *SEARCHES]


def fuzzed(model, rng):
    """A changed file with a sound checksum, so that the change reaches the code behind it."""

    def change(fields):
        table = rng.choice([fields, fields["description"], *[fields["strategy"]] * 4])
        table[rng.choice(sorted(table))] = rng.choice(ODD_VALUES)

    model = replace(model, digest=None)
    if rng.random() < 0.5:
        return with_genesis(model, change).to_bytes()
    content = bytearray(model.to_bytes()[:-32])
    at = rng.randrange(rng.choice([8, len(content) - len(model.body)]), len(content))
    size = rng.randint(1, 4)
    content[at : at + size] = rng.randbytes(rng.choice([0, size, size, size, size + 1]))
    return sealed(content)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("strategy", SEARCHES)
def test_a_fuzzed_file_is_refused_or_gives_finite_parameters(strategy, tmp_path):
    model, path, loaded = released(strategy), tmp_path / "m.seeds", 0
    start = np.zeros(model.genesis.contents.description.count, model.genesis.contents.description.dtype)
    for seed in range(1000):
        path.write_bytes(fuzzed(model, Random(seed)))
        try:
            assert np.isfinite(seedswarm.load(path, x0=start)).all(), f"seed {seed}"
            loaded += 1
        except UserError as error:
            assert str(error).isprintable(), f"seed {seed}"
    assert 50 < loaded < 950
