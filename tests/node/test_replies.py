"""A node takes its worker for a stranger."""

import asyncio
import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seedswarm.core.conversation import Prepare, final_goodbye
from seedswarm.core.errors import ProtocolError, UserError
from seedswarm.core.wire import bounds
from seedswarm.core.wire.details import Axis, Details, Residuals
from seedswarm.core.wire.reported import Reported
from seedswarm.objectives.compare import Survey
from seedswarm.runs.building import build_unchecked
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm_node.engine import Engine
from seedswarm_node.folder import NodeFolder
from seedswarm_node.workers import messages, replies
from seedswarm_node.workers.replies import HEADER, MARK, Kind
from support import in_loop, run_text

# It writes the bytes in a file to its node, in place of one evaluation's reply or before it.
RUDE = """
import gc, pathlib
import numpy as np

ORDER = pathlib.Path(__file__).with_name("order")

class Rude:
    def initial(self, seed):
        return np.ones(40)

    def loss(self, params, sample):
        if ORDER.exists():
            repeats, _, data = ORDER.read_bytes().partition(b" ")
            ORDER.unlink()
            (pipes,) = [each for each in gc.get_objects() if type(each).__name__ == "_Pipes"]
            pipes.send([data] * int(repeats))
        return float(params @ params)
"""


class Bomb:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def framed(kind, body, length=None):
    return HEADER.pack(MARK, kind, len(body) if length is None else length) + body


@in_loop
async def test_garbage_a_pickle_or_a_huge_reply_costs_one_unit(tmp_path):
    (tmp_path / "rude.py").write_text(RUDE)
    run = RunFile.parse(run_text(None, "population = 16, unit = 2", 'use = "rude.py:Rude"'), tmp_path)
    solo, bomb = InProcessRun.of(run), pickle.dumps(Bomb(tmp_path / "unpickled"))
    round, genesis = solo.search.ask(), solo.search.genesis
    units, right = list(range(round.parents, round.units)), solo.answers(round)[round.parents :]
    rudeness = [
        (1, random.Random(1).randbytes(1000)),
        (1, b"\n"),
        (1, messages.LENGTH.pack(len(bomb)) + bomb),
        (1, framed(Kind.RESULTS, bomb)),
        (1, framed(Kind.RESULTS, b"", 1 << 62)),
        (10**6, framed(Kind.RESULTS, bytes(10**6), 10**12)),
        (1, framed(Kind.RESULTS, bytes(8))),
        (1, replies.STALE),
    ]
    with NodeFolder.claim(tmp_path / "node", bytes(32)) as folder:
        engine = Engine(folder, bytes(32), run.local, 1)
        try:
            replica = await engine.load(Prepare(run.proposal, genesis, None), genesis)
            for repeats, data in rudeness:
                (tmp_path / "order").write_bytes(b"%d %s" % (repeats, data))
                work = await engine.pool.evaluate(round, units)
                assert [place for place, errors in enumerate(work.errors) if errors] == [0]
                assert work.errors[0][0].startswith("a worker crashed (it ")
                np.testing.assert_array_equal(work.answers[1:], right[1:])
            assert replica.parameters.digest() == solo.parameters.digest()
        finally:
            await engine.shut_down()
    assert len(units) > 2 and not (tmp_path / "unpickled").exists()


RUN = RunFile.parse(
    run_text(objective='use = "command", program = "python3", parameters = { x = { min = 1, max = 2 } }')
)


DETAILS = Details(
    start=[0.5], axes=[Axis(name="n")], residuals=Residuals(loss=4.0, values=[2.0], indices=[7])
)


@pytest.fixture(scope="module")
def sound():
    """Each way to read a reply, with a reply that suits it."""
    problem = build_unchecked(RUN.proposal, RUN.local)
    request = messages.Build(RUN.genesis(problem.description).contents, RUN.local, start_file=Path("start"))
    report = Reported(
        {"a": 1.0, "b": float("nan")},
        {"kernel": "rbf", "flag": True, "n": 3},
        {"n": 2.0},
        "why",
        details=DETAILS,
    )
    return [
        (
            lambda reader: reader.built(request),
            b"".join(replies.built(Survey(problem.description), False, problem.space)),
        ),
        (lambda reader: reader.built(request), replies.failed(OSError(28, "full", "file"))),
        (lambda reader: reader.attached(), replies.failed(UserError("no"))),
        (lambda reader: reader.verdict(), replies.verdict(False)),
        (lambda reader: reader.results((3, 2)), replies.results(np.ones((3, 2)), {2: "failed"})),
        (lambda reader: reader.reported(), replies.reported(report)),
    ]


def read(how, data):
    async def reading():
        pipe = asyncio.StreamReader()
        pipe.feed_data(data)
        pipe.feed_eof()
        return await how(replies.Reader(pipe))

    return asyncio.run(reading())


def check(how, data):
    """Whatever the bytes are, the reader gives a value that the node can use, or an error that it expects."""
    try:
        found = read(how, data)
    except (ProtocolError, asyncio.IncompleteReadError):
        return "refused"
    except (UserError, OSError) as error:
        assert str(error).isprintable()
        return "failed"
    if isinstance(found, Reported):
        bounds.check(final_goodbye("", found))
    elif isinstance(found, tuple):
        assert found[0].shape == (3, 2) and all(
            0 <= row < 3 and text.isprintable() for row, text in found[1].items()
        )
    elif isinstance(found, replies.Built):
        assert found.space.digests().items() <= found.survey.description.digests.items()
    return "read"


def test_sound_replies_are_read(sound):
    assert [check(*each) for each in sound] == ["read", "failed", "failed", "read", "read", "read"]
    assert read(*sound[-1]).values == {"kernel": "rbf", "flag": True, "n": 3}


def test_a_start_or_a_bound_that_is_not_the_one_described_is_refused(sound):
    how, data = sound[0]
    for at in range(len(data) - 32, len(data), 8):
        with pytest.raises(ProtocolError, match="a start or bounds"):
            read(how, data[:at] + np.float64(0.25).tobytes() + data[at + 8 :])


def test_fuzzed_bytes(sound):
    rng, outcomes = random.Random(29), set()
    pieces = (
        b"1e999",
        b"-1",
        b"NaN",
        b"null",
        b"[" * 5000,
        b"9" * 400,
        b'"\\ud800"',
        b'"\\u001b"',
        b"\xff",
        b"{}",
        b"",
    )
    for _ in range(6000):
        how, data = rng.choice(sound)
        header, body = data[: HEADER.size], bytearray(data[HEADER.size :])
        for _ in range(rng.randint(1, 3)):
            at = rng.randint(0, len(body))
            body[at : at + rng.randint(0, 4)] = rng.choice(
                [rng.randbytes(rng.randint(1, 4)), rng.choice(pieces)]
            )
        _, kind, length = HEADER.unpack(header)
        fitted = max(0, length + len(body) - len(data) + HEADER.size)
        length = rng.choice([fitted, fitted, fitted, length, rng.getrandbits(rng.randint(1, 64))])
        outcomes.add(
            check(how, framed(kind if rng.random() < 0.9 else rng.randrange(256), bytes(body), length))
        )
    assert outcomes == {"read", "failed", "refused"}


NAMES = st.sampled_from(
    ["figures", "values", "slopes", "error", "cause", "errno", "0", "2", "3", "-1"]
) | st.text(max_size=50)
JSON = st.recursive(
    st.none() | st.booleans() | st.floats() | st.integers(-(10**400), 10**400) | st.text(max_size=60),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(NAMES, inner, max_size=4),
    max_leaves=8,
)
TABLES = st.dictionaries(NAMES, JSON, max_size=2)


@settings(max_examples=300)
@given(
    JSON | st.fixed_dictionaries({"figures": TABLES, "values": TABLES, "slopes": TABLES, "error": st.text()})
)
def test_fuzzed_json(sound, value):
    body = json.dumps(value).encode()
    for how, data in sound:
        kind = HEADER.unpack_from(data)[1]
        assert check(how, framed(kind, bytes(48 if kind == Kind.RESULTS else 0) + body))
