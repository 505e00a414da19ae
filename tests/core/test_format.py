"""Holds docs/reference/format.md to the library. `replayer.py` follows the page."""

import json
import math
import struct
import tomllib
from dataclasses import replace
from hashlib import sha256
from itertools import product

import numpy as np
import pytest

import seedswarm
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.chain.amendments import Amendment, AmendmentContents, Outlines
from seedswarm.core.chain.genesis import Genesis, Proposal
from seedswarm.core.chain.records import Record
from seedswarm.core.history.outlines import outline
from seedswarm.core.history.replay import Replay
from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.objectives.loading import inspect_objective
from seedswarm.objectives.ranges import Ranges
from seedswarm.runs.building import build
from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search import strategies
from seedswarm.search.stopping import Stop
from seedswarm.storage.candidate_path import CandidatePath, Probe
from seedswarm.storage.seeds_file import SeedsFile
from support import ROOT, blocks
from support.replayer import (
    G,
    Replayer,
    code,
    direction,
    network_start,
    philox,
    replay_body,
    replay_file,
    start_place,
)

PAGE = (ROOT / "docs/reference/format.md").read_text(encoding="utf-8")
VECTORS = tomllib.loads(blocks("docs/reference/format.md", "toml")[0])
SEED, START = VECTORS["seed"], VECTORS["start"]
RELEASED = ROOT / "tests/released"
FILE = bytes.fromhex(VECTORS["file"]["hex"])


def test_the_noise_vectors():
    for vector in VECTORS["generator"]:
        counter, key, output = ([int(word, 16) for word in text.split()] for text in vector.values())
        assert list(philox(counter, key[0] | key[1] << 32)) == output
    assert G[:4] == VECTORS["table"]["first"]
    assert sha256(struct.pack("<4096i", *G)).hexdigest() == VECTORS["table"]["sha256_as_i32"]
    directions = VECTORS["directions"]
    for noise in ("walsh", "gaussian", "coordinate", "rank-one"):
        name = directions["basis"], directions["index"]
        assert direction(noise, SEED, 10, *name, directions["layout"]) == directions[noise]
    stream, values = VECTORS["normal"].values()
    assert [G[code(SEED, 2, stream, 0, j) // 16] / 4096 for j in range(4)] == values
    assert seedswarm.normal(SEED, 4, stream).tolist() == values


def test_the_sample_vector():
    t, number, slot, value = VECTORS["sample"].values()
    name = struct.pack("<4Q", SEED, t, number, slot)
    assert struct.unpack_from("<I", sha256(name).digest())[0] % 2**31 == value
    apart = Round(SEED, t, number, Kind.SIDES, 0, 1.0, 0, 5, 1, 4, 2, shared=False, reference=0.0)
    assert apart.sample(slot) == value
    assert {replace(apart, shared=True).sample(2 + 5 * slot + probe) for probe in range(5)} == {value}


def read_vector(vector, dtype, **more):
    """A vector's stage, for the page's replayer and for the library, with its steps and its parameters."""
    settings = {key: value for key, value in vector.items() if key not in ("dtype", "steps", "parameters")}
    bounds = [settings.pop(key) for key in ("lower", "upper") if key in settings]
    geometry = {"geometry": settings.pop("geometry")} if "geometry" in settings else {}
    space = Space(np.array(START, dtype), bounds or None, starts_inside=False)
    fields = json.loads(SeedsFile.from_bytes(FILE).genesis.data) | {"strategy": settings} | more
    fields["description"] |= {"dtype": dtype, "digests": space.digests()} | geometry
    steps, expected = (
        list(map(bytes.fromhex, vector["steps"])),
        np.array(vector["parameters"], dtype).tolist(),
    )
    genesis = Genesis.parse(json.dumps(fields).encode())
    return Replayer(SEED, dtype, settings, START, *bounds), genesis, space, steps, expected


@pytest.mark.parametrize("vector", VECTORS["replay"], ids=lambda vector: f"{vector['use']} {vector['noise']}")
def test_the_replay_vectors(vector):
    run, genesis, space, steps, expected = read_vector(vector, vector["dtype"])
    if vector["use"] == "cma":
        replay_body(run, json.loads(genesis.data)["description"], b"".join(steps))
    else:
        getattr(run, vector["use"])(b"".join(steps))
    assert run.parameters() == expected

    replay = Replay(genesis, space)
    replay.apply(steps)
    assert replay.parameters.current().tolist() == expected


def test_the_stage_vectors():
    before, first, chain, earlier = None, None, [], Outlines()
    for vector in VECTORS["stage"]:
        run, genesis, space, steps, expected = read_vector(vector, "float32", amended=bool(before))
        amendment = None
        if before:
            run.follow(before)
            fields = {"generation": len(chain) + 1, "genesis": genesis.data.decode(), "changes": ""}
            chain.append(amendment := Amendment.create(AmendmentContents(**fields, earlier=earlier)))
        getattr(run, vector["use"])(b"".join(steps))
        assert run.parameters() == expected

        before, first, chain = run, first or genesis, chain + steps
        earlier |= outline(space, genesis.contents.description, with_start=False)
        replay = Replay(first, space, last=amendment)
        replay.apply(chain)
        assert replay.parameters.current().tolist() == expected


def test_the_file_vector():
    vector, model = VECTORS["file"], SeedsFile.from_bytes(FILE)
    assert replay_file(FILE, START)[0] == model.digest == vector["digest"]
    assert model.parameters(Space(np.array(START, np.float32))).shape == (5,)
    assert replay_file(model.to_bytes(), START)[0] == vector["digest"]
    by_page, by_library = sha256(model.genesis.data).digest(), model.genesis.head
    for step, notes in zip(map(bytes, zip(model.body)), vector["notes"], strict=True):
        by_page = sha256(by_page + struct.pack("<dfQ", *notes) + step).digest()
        by_library = Record(step, *notes).link(by_library)
    assert by_page.hex() == by_library.hex() == model.head.hex() == vector["head"]


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.seeds")), ids=lambda path: path.stem)
def test_the_page_replays_released_files(path):
    genesis = SeedsFile.read(path).genesis.contents
    start, limits = [0.0] * genesis.description.count, {}
    if genesis.use == "classify":
        start = network_start(genesis.seed, [64, *genesis.keys["hidden"], 10], 2, 1)
    if genesis.use == "command":
        start, limits = [0.5], {"lower": [0], "upper": [1]}
    found, _ = replay_file(path.read_bytes(), start, **limits)
    assert found == json.loads((RELEASED / "digests.json").read_text())[path.name]


def built_in_start(table):
    run = RunFile.parse(f"seed = 5\n[objective]\n{table}")
    return build(run.proposal, run.local).space.start.tobytes()


def test_the_page_gives_the_starts_of_networks():
    classifier = built_in_start('use = "classify"\ndataset = "digits"\nhidden = [3, 7]')
    assert classifier == np.float32(network_start(5, [64, 3, 7, 10], 2, 1)).tobytes()
    policy = built_in_start('use = "gym"\nenv = "CartPole-v1"\nhidden = [3]')
    assert policy == np.float64(network_start(5, [4, 3, 2], 1, 0)).tobytes()


def test_the_page_gives_the_starts_of_ranges():
    ranges = {
        "b": {"min": 0.1, "max": 0.7, "start": 0.3},
        "a": {"min": 1e-5, "max": 3, "start": 0.02, "log": True},
        "Z": {"min": 1, "max": 300, "start": 7, "log": True, "integer": True},
        "c": {"min": -4, "max": 9},
    }
    assert Ranges(ranges).start.tolist() == [start_place(ranges[name]) for name in "Zabc"]


RUNS = [
    {"strategy": "gradient", "population": 10, "weight_decay": 0.1},
    {"strategy": "gradient", "population": 11, "optimizer": "momentum", "bits": 1, "probes": "one-sided"},
    {"strategy": "gradient", "population": "auto", "optimizer": "sgd", "bits": 32},
    {"strategy": "vote", "population": 9},
    {"strategy": "vote", "population": "auto", "adapt": False},
    {"strategy": "subspace", "dimensions": 7, "population": 6},
    {"strategy": "snake", "refit": 1},
]
LIMITS = [{}, {"lower": [-0.3] * 10 + [-math.inf], "upper": [0.1] * 11}, {"scale": [0.3] * 10 + [7]}]


@pytest.mark.parametrize("noise", ["walsh", "gaussian", "coordinate"])
@pytest.mark.parametrize("keys", RUNS, ids=lambda keys: keys["strategy"])
def test_the_page_replays_real_runs(keys, noise, tmp_path):
    for dtype, limits in product(["float32", "float64"], LIMITS):
        start = np.linspace(-0.2, 0.09, 11).astype(dtype)
        bounds = list(zip(limits["lower"], limits["upper"], strict=True)) if "lower" in limits else None
        optimizer = seedswarm.Optimizer(
            start, bounds=bounds, scale=limits.get("scale"), seed=SEED, noise=noise, **keys
        )
        while optimizer.nit < 12:
            # One generation finds no difference, and makes a step that does not move.
            optimizer.tell(((optimizer.ask() - 0.5) ** 2).sum(axis=1) * (optimizer.nit != 4))
        optimizer.save(tmp_path / "model.seeds")
        found, _ = replay_file((tmp_path / "model.seeds").read_bytes(), start.tolist(), **limits)
        assert found == sha256(optimizer.x.tobytes()).hexdigest() != sha256(start.tobytes()).hexdigest()


class Tensors:
    def __init__(self, dtype, limits):
        self.start = (np.linspace(-0.2, 0.09, 11) * np.repeat([1, 0.1, 0], [6, 4, 1])).astype(dtype)
        self.bounds = limits and (lambda: (limits["lower"], limits["upper"]))

    def initial(self, seed):
        return self.start

    def shapes(self):
        return [(2, 3), (4,), ()]

    def loss(self, params, sample):
        return float(((params - 0.5) ** 2).sum())


@pytest.mark.parametrize("keys", RUNS, ids=lambda keys: keys["strategy"])
def test_the_page_replays_runs_with_rank_one_noise(keys):
    table = {"use" if key == "strategy" else key: value for key, value in keys.items()} | {
        "noise": "rank-one"
    }
    for dtype, limits in product(["float32", "float64"], LIMITS[:2]):
        problem = inspect_objective(Tensors(dtype, limits), SEED, [], {})
        proposal = Proposal(name="run", seed=SEED, use="tensors", keys={})
        genesis = strategies.create_genesis(proposal, problem.description, strategies.read(table))
        solo = InProcessRun(genesis, problem).run(Stop(generations=8))
        model = SeedsFile.of_steps(genesis, [record.step for record in solo.records], solo.search.head)
        assert (
            replay_file(model.to_bytes(), problem.space.start.tolist(), **limits)[0]
            == solo.parameters.digest()
        )
        model = replace(model, candidate_path=CandidatePath(probes=(Probe("rank-one", 9, 2, -0.3),)))
        found, _ = replay_file(model.to_bytes(), problem.space.start.tolist(), **limits)
        assert (
            found == sha256(model.parameters(problem.space).tobytes()).hexdigest() != solo.parameters.digest()
        )
