"""A replayer in plain Python. It follows docs/reference/format.md, and uses no seedswarm or NumPy."""

import json
import math
import struct
from decimal import Decimal, localcontext
from hashlib import sha256
from itertools import pairwise
from statistics import NormalDist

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


def rank_one_codes(seed, basis, layout):
    o = 0
    for R, C in zip(layout["rows"], layout["columns"], strict=True):
        drawn = [code(seed, 3, basis, 0, o + i) for i in range(R + C)]
        yield from (drawn[r] ^ drawn[R + c] for r in range(R) for c in range(C))
        o += R + C


def direction(noise, seed, n, basis, index, layout=None):
    if noise in ("walsh", "rank-one"):
        plain = (code(seed, 0, basis, 0, j) for j in range(n))
        codes = plain if noise == "walsh" else rank_one_codes(seed, basis, layout)
        return [(-1) ** (each & 2 * index + 1).bit_count() for each in codes]
    if noise == "gaussian":
        return [G[code(seed, 1, basis, index, j) // 16] for j in range(n)]
    return [int(j == (basis + index) % n) for j in range(n)]


def network_start(seed, widths, hidden_gain, last_gain):
    start = []
    for layer, (inputs, outputs) in enumerate(pairwise(widths)):
        g = hidden_gain if layer < len(widths) - 2 else last_gain
        normal = (G[code(seed, 2, layer, 0, j) // 16] / 4096 for j in range(outputs * inputs))
        start += [math.sqrt(g / inputs) * v if g else 0.0 for v in normal] + [0.0] * outputs
    return start


def start_place(span):
    def w(value):
        return Decimal(repr(value)).ln() if span.get("log") else Decimal(repr(value))

    if "start" not in span:
        return 0.5
    h = 0.5 * span.get("integer", False)
    with localcontext(prec=40):
        return float((w(span["start"]) - w(span["min"] - h)) / (w(span["max"] + h) - w(span["min"] - h)))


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
    scaling = ()

    def __init__(self, seed, dtype, settings, start, lower=None, upper=None, scale=None, layout=None):
        self.seed, self.settings, self.n = seed, settings, len(start)
        self.T, self.letter = (f32, "f") if dtype == "float32" else (float, "d")
        self.noise = settings["noise"]
        self.unit = 2.0**-12 if self.noise == "gaussian" else 1.0
        self.layout, self.s = layout, [1.0] * self.n
        if layout:
            tensors = zip(layout["rows"], layout["columns"], layout["scales"], strict=True)
            self.s = [s for R, C, s in tensors for _ in range(R * C)]
        self.start = self.rounded(start)
        self.scaled = bool(lower or scale)
        self.lower = self.rounded(lower or [-math.inf] * self.n)
        self.upper = self.rounded(upper or [math.inf] * self.n)
        widths = [self.T(high - low) for low, high in zip(self.lower, self.upper, strict=True)]
        self.scale = self.rounded(scale or [width if 0 < width < math.inf else 1 for width in widths])
        self.origin = [0.0] * self.n if self.scaled else self.start
        self.x, self.m, self.v = list(self.origin), [0.0] * self.n, [0.0] * self.n

    def follow(self, before, given=None):
        """Begin a later stage."""
        if given is None and self.digests() == before.digests():
            x = before.x
        else:
            x = before.parameters() if given is None else map(self.T, given)
            if self.scaled:
                x = (
                    self.T(v - start) / scale
                    for v, start, scale in zip(x, self.start, self.scale, strict=True)
                )
        self.origin = [self.confine(j, value) for j, value in enumerate(self.rounded(x))]
        self.x = list(self.origin)

    def digests(self):
        bounds = {"bounds": self.digest(self.lower + self.upper + self.scale)} if self.scaled else {}
        return {"start": self.digest(self.start)} | bounds

    def confine(self, j, x):
        if not self.scaled:
            return x
        reach = (self.T(bound[j] - self.start[j]) / self.scale[j] for bound in (self.lower, self.upper))
        return clip(x, *self.rounded(reach))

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
            along = direction(self.noise, self.seed, self.n, basis, index, self.layout)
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
            own_rate = T(T(rate) * T(self.s[j]))
            self.x[j] = self.confine(j, flush(T(T(T(keep) * self.x[j]) + T(own_rate * push))))

    def blend(self, beta, old, new):
        T = self.T
        return flush(T(T(T(beta) * old) + T(T(1 - beta) * new)))

    def after_scaling(self, data):
        """Take what precedes a step or the totals, and return the rest."""
        if not self.scaling or data[0] == 0:
            return data[bool(self.scaling) :]
        self.scaling = list(struct.unpack_from(f"<{len(self.scaling)}f", data, 1))
        return data[1 + 4 * len(self.scaling) :]

    def gradient(self, data):
        settings, basis, p1, p2 = self.settings, 0, 1.0, 1.0
        sides = 2 if settings["probes"] in ("mirrored", "slopes") else 1
        width = 1 if settings["population"] == "auto" else min(settings["population"] // sides, self.n)
        while data:
            size, c, data = unpack(self.after_scaling(data), settings["bits"])
            if any(c):
                p1, p2 = p1 * settings["momentum"], p2 * settings["beta2"]
                rate = size * (math.sqrt(1 - p2) / (1 - p1)) if settings["optimizer"] == "adam" else size
                keep = max(0, 1 - size * settings["weight_decay"])
                self.walk(settings["optimizer"], basis, 0, c, rate, keep)
            basis = (basis + (len(c) or width)) % self.n if self.noise == "coordinate" else basis + 1

    def spsa(self, data):
        t = 0
        while data:
            size, c, data = unpack(self.after_scaling(data), 8)
            if any(c):
                self.walk("sgd", t, 0, c, size, 1)
            t += 1

    def vote(self, data):
        settings, sigma = self.settings, self.settings["sigma"]
        children = 255 if settings["population"] == "auto" else min(settings["population"], 255)
        for t in range(len(data)):
            if not data:
                break
            data = self.after_scaling(data)
            w, data = data[0], data[1:]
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
        self.x = self.rounded(
            self.origin[j] + float(S[j]) * (resolution * self.unit * self.s[j]) for j in range(self.n)
        )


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
        self.seed, self.k = seed, settings.get("dimensions") or description["count"]
        geometry = {} if settings.get("dimensions") else description.get("geometry", {})
        defaults = {"low": [-(2.0**66)], "high": [2.0**66], "grains": [0.0]}
        self.low, self.high, grains = (
            (geometry.get(key, usual) * self.k)[: self.k] for key, usual in defaults.items()
        )
        self.floors = [settings["integer_spread"] * grain for grain in grains] if any(grains) else None
        self.unordered = geometry.get("unordered", [])
        for j in self.unordered:
            self.floors[j] = 0.0
        self.y = self.p = self.best = self.earlier = [0.0] * self.k
        self.A = [[float(a == j) for j in range(self.k)] for a in range(self.k)]
        self.bases, self.t, self.kinds = [self.y] * 32, 0, set()

    def confine(self, vector):
        return [flush(clip(*each)) for each in zip(vector, self.low, self.high, strict=True)]

    def combine(self, weights, rows):
        return [total(w * row[j] for w, row in zip(weights, rows, strict=True)) for j in range(self.k)]

    def step(self, data):
        """Returns the bytes that follow it."""
        flags = data[0]
        candidate, rest = self.plain(data) if flags & 1 or any(data[1:3]) else self.composite(data)
        self.t += 1
        if flags & 8:
            self.best = self.earlier
        if flags & 48:
            r = 0 if any(self.y[j] != self.best[j] for j in self.unordered) else flags >> 6
            mean = [b + (y - b) / 4**r for b, y in zip(self.best, self.y, strict=True)] if r else self.y
            self.earlier, self.best = self.best, self.confine(candidate if flags & 16 else mean)
        return rest

    def plain(self, data):
        self.kinds.add(data[0] & 7)
        return self.jump(data) if data[0] & 1 else self.rank(data)

    def composite(self, data):
        memo, inner, shifts, taken = struct.unpack_from("<IHBB", data, 3)
        self.bases[:2], rest = (self.best, self.y), data[11:]
        self.kinds.add("composite with a ranking or a jump" if inner and shifts else "composite")
        for _ in range(shifts):
            target, source, *vector = struct.unpack_from(f"<BB{self.k}f", rest)
            moved = [each + flush(change) for each, change in zip(self.bases[source], vector, strict=True)]
            self.bases[target], rest = self.confine(moved), rest[2 + 4 * self.k :]
        candidate = self.plain(rest[:inner])[0] if inner else None
        return self.bases[taken] if taken else candidate, rest[inner + memo :]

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


def replay_body(run, description, body):
    """Take a stage's steps or totals. Returns the kinds of `cma` step among them."""
    use = run.settings["use"]
    if use == "cma":
        search = Cma(run.seed, run.settings, description)
        while body:
            body = search.step(run.after_scaling(body))
        place(run, search.best)
        return search.kinds
    if use in ("subspace", "snake"):
        body = run.after_scaling(body)
        places = range(1, len(body), body[0])
        run.place([int.from_bytes(body[at : at + body[0]], "little", signed=True) for at in places])
    else:
        getattr(run, use)(body)
    return set()


def take_detour(run, coordinates, probes):
    if coordinates:
        place(run, coordinates)
    for number, basis, index, size in probes:
        noise, T = ("walsh", "gaussian", "coordinate", "rank-one")[number], run.T
        along = direction(noise, run.seed, run.n, basis, index, run.layout)
        run.x = [
            T(x + T(T(T(size) * T(s)) * (v / 4096 if number == 1 else v)))
            for x, v, s in zip(run.x, along, run.s, strict=True)
        ]


def begin(genesis, outlines, start, limits):
    """A stage's replayer. The outlines give its start and its bounds, or else the objective does."""
    description = genesis["description"]
    digests, n = description["digests"], description["count"]
    for known in outlines:
        start = known["starts"].get(digests["start"], start)
        if written := known["bounds"].get(digests.get("bounds")):
            missing = {"lower": -math.inf, "upper": math.inf, "scale": None}
            limits = {
                key: ([missing[key] if v is None else v for v in written[key]] * n)[:n] for key in missing
            }
    limits = limits if "bounds" in digests else {}
    run = Replayer(
        genesis["seed"],
        description["dtype"],
        genesis["strategy"],
        start,
        **limits,
        layout=description.get("layout"),
    )
    if (scaling := description.get("scaling")) and scaling["renewed"]:
        run.scaling = scaling["values"]
    assert run.digests() == {part: digests[part] for part in ("start", "bounds") if part in digests}
    return run


def replay_file(data, start, whole=(), **limits):
    """The digest of a file's parameters and the kinds of `cma` step in it, after the checks that the page asks for."""
    magic, version, length, _, _, digest = struct.unpack_from("<8sHII32s32s", data)
    assert (magic.hex(), data[-32:]) == ("8953454544530d0a", sha256(data[:-32]).digest())
    assert 1 <= version <= 4
    genesis, rest = json.loads(data[82 : 82 + length]), data[82 + length : -32]
    parts, outlines, coordinates, probes = [], [], (), ()
    if version >= 3:
        count, rest = int.from_bytes(rest[:4], "little"), rest[4:]
        for _ in range(1 + 2 * count):
            end = 4 + int.from_bytes(rest[:4], "little")
            parts.append(rest[4:end])
            rest = rest[end:]
        outlines = [json.loads(parts[0]), *(json.loads(last)["earlier"] for last in parts[2::2][-1:])]
    if version > 1:
        count, probe_count = struct.unpack_from("<HH", rest)
        coordinates, end = struct.unpack_from(f"<{count}d", rest, 4), 4 + 8 * count + 17 * probe_count
        probes, rest = struct.iter_unpack("<BIId", rest[4 + 8 * count : end]), rest[end:]
    run, kinds = begin(genesis, outlines, start, limits), set()
    for body, amendment in zip(parts[1::2], map(json.loads, parts[2::2]), strict=True):
        kinds |= replay_body(run, genesis["description"], body)
        genesis, before = json.loads(amendment["genesis"]), run
        run = begin(genesis, outlines, start, limits)
        run.follow(before, amendment["parameters"])
    kinds |= replay_body(run, genesis["description"], rest)
    take_detour(run, coordinates, probes)
    parameters = [round(v) + 0.0 if j in whole else v for j, v in enumerate(run.parameters())]
    found = run.digest([*parameters, *run.scaling])
    assert digest in (bytes.fromhex(found), bytes(32))
    return found, kinds
