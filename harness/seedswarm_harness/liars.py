"""Nodes that lie, to test a run against."""

from __future__ import annotations

import hashlib
import random
from pathlib import Path

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError, describe
from seedswarm.core.rounds.kinds import PARENT, Kind, capped
from seedswarm.core.rounds.round import Round
from seedswarm.objectives.code import Code
from seedswarm.objectives.local import file_and_name, is_file


class Liar:
    """A way for a node to lie. Subclass it and override `lie`; answers are laid out as `Kind` describes.

    Any projections of residuals follow the losses. `round.plain` and `round.projected` give the two parts.
    """

    computes = True
    """Whether it evaluates at all. If not, `lie` is given zeros, at no cost in time."""
    answers = True
    """Whether it answers. If not, the node takes leases and never replies."""
    returns = False
    """Whether it comes back with a new key once it is banned."""

    def __init__(self, rng: random.Random, tolerance: float) -> None:
        self.rng, self.tolerance = rng, tolerance
        self.trusted = False
        """Whether the coordinator has ever told this node that it is trusted."""

    def instead(self, round: Round, unit: int) -> int:
        """The unit whose honest answer `lie` is given."""
        return unit

    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        raise NotImplementedError


class Flip(Liar):
    """Points every slope the wrong way, and votes for the mirror image of the best child."""

    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        if unit < round.parents:
            return honest
        if round.kind is Kind.PAIRS:
            return honest.reshape(-1, 2)[:, ::-1].reshape(-1)
        if round.kind is Kind.BALLOT:
            mirror, children = int(honest[0]) ^ 1, round.span(unit)
            return np.array([mirror if mirror > PARENT and mirror in children else children[-1], honest[1]])
        return -honest


class Random(Liar):
    """Answers with random values of about the honest size."""

    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        size = float(np.abs(honest[np.isfinite(honest)]).max(initial=0)) or 1.0
        values = np.array([self.rng.gauss(0, size) for _ in honest])
        if round.is_ballot(unit):
            values[0] = self.rng.choice(round.span(unit))
        return values


class Lazy(Liar):
    """Says that nothing makes a difference."""

    computes = False

    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        return honest + round.reference if unit < round.parents else honest


class Huge(Random):
    """Answers with enormous values of random sign."""

    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        values = super().lie(round, unit, honest)
        start = int(round.is_ballot(unit))
        values[start:] = np.sign(values[start:]) * 1e30
        return values


class Nan(Liar):
    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        return np.array([honest[0], np.nan]) if round.is_ballot(unit) else np.full(len(honest), np.nan)


class Subtle(Liar):
    """Leans every slope the wrong way by most of the tolerance, judging the spread from its own answers."""

    def __init__(self, rng: random.Random, tolerance: float) -> None:
        super().__init__(rng, tolerance)
        self._sizes: list[float] = []

    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        if unit < round.parents or not np.isfinite(honest).all():
            return honest
        first = int(round.kind is Kind.BALLOT)
        slopes = honest[0::2] - honest[1::2] if round.kind is Kind.PAIRS else honest[first:]
        self._sizes = [*self._sizes, *np.abs(slopes).tolist()][-64:]
        lean = 0.6 * self.tolerance * float(np.median(self._sizes)) * np.sign(slopes)
        if round.kind is Kind.PAIRS:
            return honest + np.stack([-lean, lean], axis=1).reshape(-1) / 2
        return honest - np.concatenate([np.zeros(first), lean])


class Sleeper(Flip):
    """Is honest until it is trusted, and then lies as `Flip` does."""

    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        return super().lie(round, unit, honest) if self.trusted else honest


class Collude(Sleeper):
    """Sleepers whose lies confirm each other. In a vote all name one child: the first ballot's mirror image."""

    def instead(self, round: Round, unit: int) -> int:
        plotting = self.trusted and round.is_ballot(unit)
        return round.parents + (unit - round.parents) % round.chunks if plotting else unit


class Sybil(Sleeper):
    """A sleeper that comes back with a new key after each ban."""

    returns = True


class Silent(Liar):
    """Earns trust, then takes work and never answers."""

    @property
    def answers(self) -> bool:  # type: ignore[override]
        return not self.trusted

    def lie(self, round: Round, unit: int, honest: Floats) -> Floats:
        return honest


KINDS: dict[str, type[Liar]] = {
    kind.__name__.lower(): kind
    for kind in (Flip, Random, Lazy, Huge, Nan, Subtle, Sleeper, Collude, Sybil, Silent)
}


def locate(kind: str | None, folder: Path) -> str | None:
    return str((folder / kind).absolute()) if kind and is_file(kind) else kind


def find(kind: str) -> type[Liar]:
    if kind in KINDS:
        return KINDS[kind]
    if not is_file(kind):
        raise UserError(f'{kind!r:.60} is not a kind of liar; choose {", ".join(KINDS)} or "file.py:Name"')
    file, name = file_and_name(kind)
    code = Code.read(Path(file))
    try:
        found = getattr(code.run(), name, None)
    except Exception as error:
        raise UserError(f"{file} failed: {describe(error)}") from error
    if not (isinstance(found, type) and issubclass(found, Liar)):
        raise UserError(f"{file} has no subclass of seedswarm_harness.Liar named {name}")
    return found


def falsify(
    liar: Liar, round: Round, units: list[int], computed: list[Floats] | None
) -> tuple[list[Floats], list[str]]:
    """A lease's answers as the liar sends them, and the fingerprint of each that is a lie."""
    answers: list[Floats] = []
    lies = []
    for place, unit in enumerate(units):
        honest = computed[place] if computed else np.zeros(round.size(unit))
        told = np.array(liar.lie(round, unit, honest.copy()), np.float64)
        if unit >= round.parents:
            told = capped(told, round.kind.largest).astype(
                np.float64 if round.kind.is_precise else np.float32
            )
            shares = round.projected(unit, told)
            shares[:] = capped(shares).astype(np.float32)
        answers.append(told.astype(np.float64))
        if not computed or not np.array_equal(told, honest, equal_nan=True):
            lies.append(fingerprint(round, unit, answers[-1]))
    return answers, lies


def fingerprint(round: Round, unit: int, answer: Floats) -> str:
    """Identify an answer by a text that is the same as it was sent and as the coordinator reads it."""
    values = np.where(np.isfinite(answer), answer, np.inf)
    return f"{round.generation} {round.number} {unit} {hashlib.sha256(values.tobytes()).hexdigest()[:16]}"
