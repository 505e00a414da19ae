"""Holds docs/format.md to the library. The replayer here follows the page, and uses no seedswarm or NumPy."""

import json
import math
import re
import struct
import tomllib
from dataclasses import replace
from hashlib import sha256
from itertools import product
from statistics import NormalDist

import numpy as np
import pytest

import seedswarm
from seedswarm.chain.genesis import Genesis
from seedswarm.chain.records import Record
from seedswarm.parameters.space import Space
from seedswarm.runs.replay import Replay
from seedswarm.runs.seeds_file import SeedsFile
from seedswarm.search.rounds import Kind, Round
from support import ROOT

G = [round(4096 * NormalDist().inv_cdf((i + 0.5) / 4096)) for i in range(4096)]


def philox(counter, seed):
    (a, b, c, d), (k1, k0) = counter, divmod(seed, 2**32)
    for _ in range(10):
        p, q = 0xD2511F53 * a, 0xCD9E8D57 * c
        a, b, c, d = q >> 32 ^ b ^ k0, q % 2**32, p >> 32 ^ d ^ k1, p % 2**32
        k0, k1 = (k0 + 0x9E3779B9) % 2**32, (k1 + 0xBB67AE85) % 2**32
    return a, b, c, d


def code(seed, use, basis, index, j):
    return struct.unpack("<8H", struct.pack("<4I", *philox((j // 8, index, basis, use), seed)))[j % 8]


def direction(noise, seed, n, basis, index):
    if noise == "walsh":
        return [(-1) ** (code(seed, 0, basis, 0, j) & 2 * index + 1).bit_count() for j in range(n)]
    if noise == "gaussian":
        return [G[code(seed, 1, basis, index, j) // 16] for j in range(n)]
    return [int(j == (basis + index) % n) for j in range(n)]


def f32(value):
    """An f64 operation on f32 values, rounded again, gives what the f32 operation does."""
    return struct.unpack("<f", struct.pack("<f", value))[0]


def flush(value):
    return 0.0 if abs(value) < 2.0**-100 else value


def clip(value, low, high):
    return low if value < low else high if value > high else value


def unpack(data, bits):
    """The size, the coefficients and the bytes after them."""
    size, count = struct.unpack_from("<fH", data)
    if bits == 1:
        c = [-1 if data[6 + i // 8] >> i % 8 & 1 else 1 for i in range(count)]
    else:
        c = struct.unpack_from(f"<{count}{'b' if bits == 8 else 'i'}", data, 6)
    return size, c, data[6 + math.ceil(count * bits / 8) :]


class Replayer:
    def __init__(self, seed, dtype, settings, start, lower=None, upper=None, scale=None):
        self.seed, self.settings, self.n = seed, settings, len(start)
        self.T, self.letter = (f32, "f") if dtype == "float32" else (float, "d")
        self.noise = settings["noise"]
        self.unit = 2.0**-12 if self.noise == "gaussian" else 1.0
        self.start = self.rounded(start)
        self.scaled = bool(lower or scale)
        self.lower = self.rounded(lower or [-math.inf] * self.n)
        self.upper = self.rounded(upper or [math.inf] * self.n)
        widths = [self.T(high - low) for low, high in zip(self.lower, self.upper, strict=True)]
        self.scale = self.rounded(scale or [width if 0 < width < math.inf else 1 for width in widths])
        self.origin = [0.0] * self.n if self.scaled else self.start
        self.x, self.m, self.v = list(self.origin), [0.0] * self.n, [0.0] * self.n

    def rounded(self, values):
        return [flush(self.T(value)) for value in values]

    def digest(self, values):
        return sha256(struct.pack(f"<{len(values)}{self.letter}", *values)).hexdigest()

    def parameters(self):
        if not self.scaled:
            return self.x
        rows = zip(self.start, self.scale, self.x, self.lower, self.upper, strict=True)
        return [clip(flush(self.T(start + self.T(scale * x))), *box) for start, scale, x, *box in rows]

    def sums(self, terms):
        S = [0] * self.n
        for basis, index, c in terms:
            along = direction(self.noise, self.seed, self.n, basis, index)
            S = [total + c * value for total, value in zip(S, along, strict=True)]
        return S

    def walk(self, optimizer, basis, first, c, rate, keep):
        T, shares = self.T, len(c) if self.noise == "coordinate" else 1
        gain = self.unit / math.sqrt(float(sum(value * value for value in c)) / shares)
        for j, total in enumerate(self.sums((basis, first + i, value) for i, value in enumerate(c))):
            push = g = T(float(total) * gain)
            if optimizer != "sgd":
                push = self.m[j] = self.blend(self.settings["momentum"], self.m[j], g)
            if optimizer == "adam":
                self.v[j] = self.blend(self.settings["beta2"], self.v[j], T(g * g))
                push = T(self.m[j] / T(T(math.sqrt(self.v[j])) + 2.0**-27))
            self.x[j] = flush(T(T(T(keep) * self.x[j]) + T(T(rate) * push)))
            if self.scaled:
                reach = (T(T(bound[j] - self.start[j]) / self.scale[j]) for bound in (self.lower, self.upper))
                self.x[j] = clip(self.x[j], *map(flush, reach))

    def blend(self, beta, old, new):
        T = self.T
        return flush(T(T(T(beta) * old) + T(T(1 - beta) * new)))

    def gradient(self, data):
        settings, basis, p1, p2 = self.settings, 0, 1.0, 1.0
        sides = 2 if settings["probes"] in ("mirrored", "slopes") else 1
        width = 1 if settings["population"] == "auto" else min(settings["population"] // sides, self.n)
        while data:
            size, c, data = unpack(data, settings["bits"])
            if any(c):
                p1, p2 = p1 * settings["momentum"], p2 * settings["beta2"]
                rate = size * (math.sqrt(1 - p2) / (1 - p1)) if settings["optimizer"] == "adam" else size
                keep = max(0, 1 - size * settings["weight_decay"])
                self.walk(settings["optimizer"], basis, 0, c, rate, keep)
            basis = (basis + (len(c) or width)) % self.n if self.noise == "coordinate" else basis + 1

    def vote(self, data):
        settings, sigma = self.settings, self.settings["sigma"]
        children = 255 if settings["population"] == "auto" else min(settings["population"], 255)
        for t, w in enumerate(data):
            if w > 1:
                basis = t * (children // 2) % self.n if self.noise == "coordinate" else t
                self.walk("sgd", basis, w // 2, [-1 if w % 2 else 1], f32(sigma), 1)
            if settings["adapt"]:
                factor = (2, settings["shrink"], settings["grow"])[min(w, 2)]
                sigma = clip(sigma * factor, 2.0**-60, 2.0**60)

    def subspace(self, data):
        totals = [0] * self.settings["dimensions"]
        while data:
            first = int.from_bytes(data[:2], "little")
            size, c, data = unpack(data[2:], self.settings["bits"])
            for i, value in enumerate(c):
                totals[first + i] += round(value * size)
        self.place(totals)

    def snake(self, data):
        totals = []
        for segment, change in struct.iter_unpack("<Iq", data):
            totals += [0] * (segment == len(totals))
            totals[segment] += change
        self.place(totals)

    def place(self, totals):
        if self.settings["use"] == "snake":
            resolution = self.settings["sigma"] * 2.0**-20
            S = self.sums((i, 0, total) for i, total in enumerate(totals))
        else:
            overlap = 1 if self.noise == "coordinate" else self.settings["dimensions"]
            resolution = self.settings["learning_rate"] * 2.0**-20 / math.sqrt(overlap)
            S = self.sums((0, i, total) for i, total in enumerate(totals))
        self.x = self.rounded(self.origin[j] + float(S[j]) * (resolution * self.unit) for j in range(self.n))


def replay_file(data, start, **limits):
    """The digest of a file's parameters, having made the checks that the page asks for."""
    magic, version, length, _, _, digest = struct.unpack_from("<8sHII32s32s", data)
    assert (magic.hex(), version, data[-32:]) == ("8953454544530d0a", 1, sha256(data[:-32]).digest())
    genesis, body = json.loads(data[82 : 82 + length]), data[82 + length : -32]
    description, use = genesis["description"], genesis["strategy"]["use"]
    run = Replayer(genesis["seed"], description["dtype"], genesis["strategy"], start, **limits)
    assert description["digests"]["start"] == run.digest(run.start)
    bounds = run.digest(run.lower + run.upper + run.scale) if run.scaled else None
    assert description["digests"].get("bounds") == bounds
    if use in ("gradient", "vote"):
        getattr(run, use)(body)
    else:
        places = range(1, len(body), body[0])
        run.place([int.from_bytes(body[at : at + body[0]], "little", signed=True) for at in places])
    assert run.digest(run.parameters()) == digest.hex()
    return digest.hex()


PAGE = (ROOT / "docs/format.md").read_text(encoding="utf-8")
VECTORS = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])
SEED, START = VECTORS["seed"], VECTORS["start"]
FILE = bytes.fromhex(VECTORS["file"]["hex"])


def test_the_noise_vectors():
    for vector in VECTORS["generator"]:
        counter, key, output = ([int(word, 16) for word in text.split()] for text in vector.values())
        assert list(philox(counter, key[0] | key[1] << 32)) == output
    assert G[:4] == VECTORS["table"]["first"]
    assert sha256(struct.pack("<4096i", *G)).hexdigest() == VECTORS["table"]["sha256_as_i32"]
    directions = VECTORS["directions"]
    for noise in ("walsh", "gaussian", "coordinate"):
        assert direction(noise, SEED, 10, directions["basis"], directions["index"]) == directions[noise]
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


@pytest.mark.parametrize("vector", VECTORS["replay"], ids=lambda vector: f"{vector['use']} {vector['noise']}")
def test_the_replay_vectors(vector):
    settings = dict(vector)
    dtype, steps = settings.pop("dtype"), list(map(bytes.fromhex, settings.pop("steps")))
    expected = np.array(settings.pop("parameters"), dtype).tolist()
    bounds = [settings.pop(key) for key in ("lower", "upper") if key in settings]
    run = Replayer(SEED, dtype, settings, START, *bounds)
    getattr(run, settings["use"])(b"".join(steps))
    assert run.parameters() == expected

    fields = json.loads(SeedsFile.from_bytes(FILE).genesis.data) | {"strategy": settings}
    fields["description"]["dtype"] = dtype
    replay = Replay(Genesis.parse(json.dumps(fields).encode()), Space(np.array(START, dtype), bounds or None))
    replay.apply(steps)
    assert replay.parameters.current().tolist() == expected


def test_the_file_vector():
    vector, model = VECTORS["file"], SeedsFile.from_bytes(FILE)
    assert replay_file(FILE, START) == model.digest == vector["digest"]
    assert model.parameters(Space(np.array(START, np.float32))).shape == (5,)
    assert model.to_bytes() == FILE
    by_page, by_library = sha256(model.genesis.data).digest(), model.genesis.head
    for step, notes in zip(model.steps(), vector["notes"], strict=True):
        by_page = sha256(by_page + struct.pack("<dfQ", *notes) + step).digest()
        by_library = Record(step, *notes).link(by_library)
    assert by_page.hex() == by_library.hex() == model.head.hex() == vector["head"]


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
        found = replay_file((tmp_path / "model.seeds").read_bytes(), start.tolist(), **limits)
        assert found == sha256(optimizer.x.tobytes()).hexdigest() != sha256(start.tobytes()).hexdigest()
