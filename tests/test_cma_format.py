"""Holds the `cma` and format 2 sections of docs/format.md to the library, with a replayer in plain Python."""

import json
import math
import struct
from hashlib import sha256

import numpy as np
import pytest

import seedswarm
from test_format import SEED, Replayer, clip, direction, flush


def total(values):
    result = 0.0
    for value in values:
        result += value
    return result


def ln(value):
    def series(v):
        r, s = (v - 1) / (v + 1), 0.0
        for term in range(19, -1, -1):
            s = s * (r * r) + 1 / (2 * term + 1)
        return 2 * r * s

    fraction, exponent = math.frexp(value)
    return series(2 * fraction) + (exponent - 1) * series(2.0)


def constants(size, k):
    raw = [ln((size + 1) / 2) - ln(i + 1.0) for i in range(size)]
    good, bad = raw[: size // 2], raw[size // 2 :]
    P, N = total(good), -total(bad)
    mu, nu = P * P / total(v * v for v in good), N * N / total(v * v for v in bad)
    cs, c1 = (mu + 2) / (k + mu + 5), 2 / ((k + 1.3) * (k + 1.3) + mu)
    cm = min(1 - c1, 2 * (mu + 1 / mu - 1.75) / ((k + 2) * (k + 2) + mu))
    a = min(1 + c1 / cm, 1 + 2 * nu / (mu + 2), (1 - c1 - cm) / (k * cm))
    gain = math.sqrt(cs * (2 - cs) / (1 / mu - (1 - 1 / mu) / (size - 1)))
    return [v / P for v in good] + [a * v / N for v in bad], cs, c1, cm, gain, 1 - (c1 + cm * (1 - a)) / 2


class Cma:
    def __init__(self, seed, settings, description):
        self.seed, self.k = seed, settings["dimensions"] or description["count"]
        geometry = {} if settings["dimensions"] else description.get("geometry", {})
        defaults = {"low": [-(2.0**66)], "high": [2.0**66], "grains": [0.0]}
        self.low, self.high, grains = (
            (geometry.get(key, usual) * self.k)[: self.k] for key, usual in defaults.items()
        )
        self.floors = [settings["integer_spread"] * grain for grain in grains] if any(grains) else None
        self.y = self.p = self.best = self.earlier = [0.0] * self.k
        self.A = [[float(a == j) for j in range(self.k)] for a in range(self.k)]
        self.t, self.kinds = 0, set()

    def confine(self, vector):
        return [flush(clip(*each)) for each in zip(vector, self.low, self.high, strict=True)]

    def combine(self, weights, rows):
        return [total(w * row[j] for w, row in zip(weights, rows, strict=True)) for j in range(self.k)]

    def step(self, data):
        """Returns the bytes that follow it."""
        flags = data[0]
        candidate, rest = self.jump(data) if flags & 1 else self.rank(data)
        self.t += 1
        self.kinds.add(flags & 7)
        if flags & 8:
            self.best = self.earlier
        if flags & 48:
            r = flags >> 6
            mean = [b + (y - b) / 4**r for b, y in zip(self.best, self.y, strict=True)] if r else self.y
            self.earlier, self.best = self.best, self.confine(candidate if flags & 16 else mean)
        return rest

    def jump(self, data):
        flags, memo, length = struct.unpack_from("<BHf", data)
        k, count = self.k, self.k * (2 if flags & 4 else 1)
        values = [flush(value) for value in struct.unpack_from(f"<{count}f", data, 7)]
        base = self.best if flags & 2 else self.y
        self.y = self.confine([base[j] + length * values[j] for j in range(k)])
        if flags & 4:
            self.A, self.p = (
                [[values[k + a] if a == j else 0.0 for j in range(k)] for a in range(k)],
                [0.0] * k,
            )
        return self.y, data[7 + 4 * count + memo :]

    def rank(self, data):
        flags, size, sigma, best, _ = struct.unpack_from("<BHfHd", data)
        k, A, layout = self.k, self.A, f"<{size - 1}{'B' if size <= 256 else 'H'}"
        order = [*struct.unpack_from(layout, data, 17)]
        order += set(range(size)) - set(order)
        if self.floors:
            spreads = [math.sqrt(total(row[j] * row[j] for row in A)) for j in range(k)]
            f = [max(1.0, self.floors[j] / max(sigma * spreads[j], 2.0**-100)) for j in range(k)]
            A = [[clip(row[j] * f[j], -(2.0**60), 2.0**60) for j in range(k)] for row in A]
        z = [[v / 4096 for v in direction("gaussian", self.seed, k, self.t, q)] for q in range(size // 2)]
        d = [self.combine(each, A) for each in z]
        candidate = [self.y[j] + (-sigma if best % 2 else sigma) * d[best // 2][j] for j in range(k)]
        if not flags & 2:
            self.adapt(A, z, d, order, sigma)
        return candidate, data[17 + struct.calcsize(layout) :]

    def adapt(self, A, z, d, order, sigma):
        k, (w, cs, c1, cm, gain, keep) = self.k, constants(len(order), self.k)
        lean, stretch = [0.0] * len(z), [0.0] * len(z)
        for weight, c in zip(w, order, strict=True):
            if weight > 0:
                lean[c // 2] += -weight if c % 2 else weight
            stretch[c // 2] += weight if weight > 0 else weight * (k / total(v * v for v in z[c // 2]))
        shift, turn = self.combine(lean, d), self.combine(lean, z)
        self.y = [flush(clip(self.y[j] + sigma * shift[j], -(2.0**66), 2.0**66)) for j in range(k)]
        p = self.p = [flush((1 - cs) * self.p[j] + gain * turn[j]) for j in range(k)]
        u, self.A = self.combine(p, A), []
        for a in range(k):
            row = [keep * A[a][j] + c1 / 2 * p[a] * u[j] for j in range(k)]
            for q in range(len(z)):
                row = [row[j] + cm / 2 * stretch[q] * z[q][a] * d[q][j] for j in range(k)]
            self.A.append([flush(clip(value, -(2.0**60), 2.0**60)) for value in row])


def place(run, coordinates):
    if run.noise == "coordinate":
        run.x = run.rounded(o + v for o, v in zip(run.origin, coordinates, strict=True))
        return
    grain = 2.0 ** (math.frexp(max(map(abs, coordinates)))[1] - 36)
    S = run.sums((0, i, round(value / grain)) for i, value in enumerate(coordinates))
    gain = grain * run.unit / math.sqrt(len(coordinates))
    run.x = run.rounded(run.origin[j] + float(S[j]) * gain for j in range(run.n))


def replay_file(data, start, whole=(), **limits):
    """The parameters of a file, and the kinds of `cma` step in it."""
    version, length = struct.unpack_from("<HI", data, 8)
    genesis, body = json.loads(data[82 : 82 + length]), data[82 + length : -32]
    settings, description, coordinates, probes = genesis["strategy"], genesis["description"], (), ()
    if version == 2:
        count, probe_count = struct.unpack_from("<HH", body)
        coordinates, end = struct.unpack_from(f"<{count}d", body, 4), 4 + 8 * count + 17 * probe_count
        probes, body = struct.iter_unpack("<BIId", body[4 + 8 * count : end]), body[end:]
    run, kinds = Replayer(genesis["seed"], description["dtype"], settings, start, **limits), set()
    if settings["use"] == "cma":
        search = Cma(genesis["seed"], settings, description)
        while body:
            body = search.step(body)
        place(run, coordinates or search.best)
        kinds = search.kinds
    else:
        run.gradient(body)
    for number, basis, index, size in probes:
        noise, T = ("walsh", "gaussian", "coordinate")[number], run.T
        along = direction(noise, genesis["seed"], run.n, basis, index)
        run.x = [
            T(x + T(T(size) * (v / 4096 if number == 1 else v))) for x, v in zip(run.x, along, strict=True)
        ]
    found = [round(v) + 0.0 if j in whole else v for j, v in enumerate(run.parameters())]
    assert run.digest(found) == data[50:82].hex()
    return run.digest(found), kinds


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
        ({"dimensions": 2, "noise": "walsh"}, {}),
        ({"population": 258}, {}),
        ({"noisy": True}, {}),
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
    assert {0, 7} <= kinds


@pytest.mark.parametrize("noise", ["walsh", "gaussian", "coordinate"])
def test_the_page_replays_a_detour_to_a_probe(noise, tmp_path):
    start = np.zeros(5, np.float32)
    result = seedswarm.minimize(terraces, start, noise=noise, sigma=0.1, learning_rate=1e-3, maxiter=3)
    result.save(tmp_path / "model.seeds")
    data = (tmp_path / "model.seeds").read_bytes()
    assert (data[8], replay_file(data, start.tolist())[0]) == (2, sha256(result.x.tobytes()).hexdigest())
