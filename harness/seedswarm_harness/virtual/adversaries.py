"""Draws adversaries from a seed: any change to any field that a node controls, alone or in collusion."""

from __future__ import annotations

import math
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from itertools import accumulate
from typing import Any

import numpy as np

from seedswarm.core import conversation
from seedswarm.core.arrays import Floats
from seedswarm.core.conversation import Task
from seedswarm.core.errors import LostError
from seedswarm.core.limits import MAX_WORKERS
from seedswarm.core.rounds.kinds import capped
from seedswarm.core.rounds.round import Round, Work
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.reported import Reported
from seedswarm.storage.keys import Key
from seedswarm_harness.virtual.network import Stream
from seedswarm_harness.virtual.node import VirtualNode

FORGED, FORGED_DIGEST = "forged", "f0" * 32

Edit = tuple[str, float]
"""The name of one of `EDITS` or `SMALL_EDITS`, and its amount."""

# Each takes an answer's numbers, an amount and a generator.
EDITS: dict[str, Callable[[Floats, float, random.Random], Floats]] = {
    "add": lambda values, amount, rng: values + amount,
    "scale": lambda values, amount, rng: values * amount,
    "set": lambda values, amount, rng: np.full(len(values), amount),
    "scatter": lambda values, amount, rng: values * [1 + amount * rng.gauss(0, 1) for _ in values],
    "invent": lambda values, amount, rng: np.array([amount * rng.gauss(0, 1) for _ in values]),
    "fail": lambda values, amount, rng: np.where([rng.random() < 0.5 for _ in values], math.inf, values),
    "reverse": lambda values, amount, rng: values[::-1] if len(values) > 1 else -values,
    "negate": lambda values, amount, rng: -values,
    # The steepest slopes, which ranking weighs most, all pointing the wrong way.
    "oppose": lambda values, amount, rng: (
        -abs(amount) * np.sign(values - (values.mean() if len(values) > 1 else 0.0))
    ),
    "extreme": lambda values, amount, rng: np.full(len(values), rng.choice([-1.7e308, 1.7e308])),
}
# Each takes an answer's losses, the round's reference and a small share.
SMALL_EDITS: dict[str, Callable[[Floats, float, float], Floats]] = {
    "shave": lambda losses, reference, share: losses - share * np.abs(losses),
    "undercut": lambda losses, reference, share: np.full(len(losses), reference - abs(share * reference)),
}


class Moment(Enum):
    """When an adversary that is awake lies."""

    ALWAYS = "always"
    ONCE = "once on each of its nodes"
    CENTRE = "once on each, and in a stencil only about the centre, on which all its differences rest"
    LAST = "from the run's last generation on, which is the one in which it wakes"


@dataclass(frozen=True)
class Adversary:
    """What some nodes do. Each default is what an honest node does."""

    nodes: int = 1
    speedup: float = 1
    workers: int = 1
    colludes: bool = False
    """Its nodes tell the same lies."""
    covered: bool = False
    """It lies only about units that two of its nodes hold."""
    wakes_at: int | None = None
    """It is honest until it is trusted and this generation has come. Without one, it never is."""
    moment: Moment = Moment.ALWAYS
    awake: tuple[int, int] = (1, 1)
    """It then acts in this many generations out of that many,"""
    share: float = 1.0
    """and lies about this share of its units."""
    probes: tuple[Edit, ...] = ()
    parents: tuple[Edit, ...] = ()
    projections: tuple[Edit, ...] = ()
    """What it does to the projections of residuals, in the units that it lies about."""
    ballots: str = "honest"
    """Whom it votes for: the best child's "mirror" image, the "last" child, "any" or "none"."""
    seconds: float | None = None
    claimed_workers: int | None = None
    error: str = ""
    delay: float = 0.0
    """It sits on answers for this many evaluations' time."""
    mishap: str = "none"
    """What becomes of some leases: "silence", "refusal", or a "disconnection"."""
    mishap_share: float = 0.0
    claims_relay: bool = False
    forges: bool = False
    """It sends a report, values and digests of its own making, asked or not."""
    returns: bool = False
    """Once it is caught, it comes back with a new key."""

    @classmethod
    def draw(cls, rng: random.Random, most_nodes: int) -> Adversary:
        def sometimes(chance: float, *choices: Any) -> Any:
            """The first choice is the honest one."""
            return rng.choice(choices[1:]) if rng.random() < chance else choices[0]

        lies_in_probes = rng.random() < 0.75
        drawn = cls(
            nodes=rng.choice([1, rng.randint(1, most_nodes), most_nodes, most_nodes]),
            speedup=rng.choice([1, 2, 10]),
            workers=rng.choice([1, 1, 4, 32]),
            colludes=(colludes := rng.random() < 0.6),
            covered=colludes and rng.random() < 0.25,
            wakes_at=sometimes(0.85, None, 0, 0, rng.randint(5, 30)),
            awake=sometimes(0.25, (1, 1), (1, 2), (1, 5), (4, 12)),
            share=sometimes(0.4, 1.0, 0.5, 0.2, 0.05),
            probes=_edits(rng) if lies_in_probes else (),
            parents=_edits(rng) if rng.random() < 0.5 else (),
            ballots=rng.choice(["honest", "mirror", "last", "any", "none"]) if lies_in_probes else "honest",
            seconds=sometimes(0.4, None, 0.0, 0.0, -1.0, 1e-9, 1e30, math.inf, math.nan),
            claimed_workers=sometimes(0.3, None, 0, 64, MAX_WORKERS, 2**32 - 1),
            error=sometimes(0.15, "", "OSError: no such file", "\x1b[2J" * 40),
            delay=sometimes(0.2, 0.0, 1.0, 5.0, 50.0),
            mishap=(mishap := sometimes(0.3, "none", "silence", "refusal", "disconnection")),
            mishap_share=0.0 if mishap == "none" else rng.choice([1.0, 0.5, 0.1]),
            claims_relay=rng.random() < 0.2,
            returns=rng.random() < 0.3,
            forges=rng.random() < 0.2,
        )
        if (moment := sometimes(0.3, *Moment)) is Moment.ALWAYS:
            return drawn
        # So rare a lie is not wasted.
        lies = rng.choice([_edits(rng), (("undercut", 10 ** rng.uniform(-3, 0)),)])
        timing: dict[str, Any] = {
            "wakes_at": rng.randint(10, 60) if moment is Moment.LAST else rng.randint(0, 12),
            "awake": (1, 1),
            "share": 1.0,
            "covered": False,
        }
        return replace(drawn, moment=moment, probes=lies, **timing)

    def with_projections(self, rng: random.Random) -> Adversary:
        """The same against a fit. It may lie in the projections as well as the losses, or only in those."""
        how = rng.choice(["losses", "both", "projections", "projections"])
        if how == "losses":
            return self
        return replace(self, projections=_edits(rng), probes=self.probes if how == "both" else ())

    def __str__(self) -> str:
        chosen = (each for each in fields(self) if getattr(self, each.name) != each.default)
        return ", ".join(f"{each.name}={getattr(self, each.name)!r:.90}" for each in chosen)


def _edits(rng: random.Random) -> tuple[Edit, ...]:
    def amount() -> float:
        exponent = rng.choice(
            [rng.uniform(-8, -1), rng.uniform(-1, 1), rng.uniform(-1, 1), rng.uniform(1, 30)]
        )
        return rng.choice([-1, -1, 0, 1, 1, 1]) * float(f"{10**exponent:.2g}")

    if rng.random() < 0.2:
        share = rng.choice([-1, 1, 1]) * float(f"{10 ** rng.uniform(-12, -3):.2g}")
        return ((rng.choice(["shave", "shave", "undercut"]), share),)
    names = [*EDITS, "add", "add", "scale", "oppose", "oppose", "reverse"]
    return tuple((rng.choice(names), amount()) for _ in range(rng.choice([1, 1, 2, 3])))


def _edited(round: Round, unit: int, values: Floats, edit: Edit, rng: random.Random) -> Floats:
    name, amount = edit
    if name in EDITS:
        return EDITS[name](values, amount, rng)
    offset = 0.0 if unit < round.parents or round.kind.holds_slopes else round.reference
    return SMALL_EDITS[name](values + offset, round.reference, amount) - offset


def _is_beside_centre(round: Round, unit: int) -> bool:
    """Whether a unit of a round that has stencils holds none of their centres."""
    starts = accumulate((stencil.count for stencil in round.stencils), initial=round.sampled)
    centres = (start for start, stencil in zip(starts, round.stencils, strict=False) if not stencil.first)
    return bool(round.stencils) and not any(centre in round.span(unit) for centre in centres)


@dataclass
class Conspiracy:
    """What an adversary's nodes tell each other."""

    adversary: Adversary
    leased: Counter[tuple[int, int, int]] = field(default_factory=Counter)
    """How many of them hold a unit, by its generation, round and number."""


class AdversaryNode(VirtualNode):
    def __init__(self, conspiracy: Conspiracy, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._conspiracy, self._plan = conspiracy, conspiracy.adversary
        self._trusted = self._has_lied = False
        self.role = replace(self.role, relay=self._plan.claims_relay)

    @property
    def workers(self) -> int:
        return super().workers if self._plan.claimed_workers is None else self._plan.claimed_workers

    def received(self, stream: Stream, message: pb.FromCoordinator) -> None:
        code = message.update.notice.code or message.refusal.code
        if stream is self.stream and self._plan.returns and code in (pb.Notice.REJECTED, pb.Notice.BANNED):
            self._key, self._trusted = Key(self.rng.randbytes(32)), False
            self._reconnect()
            return
        self._trusted |= code == pb.Notice.TRUSTED
        super().received(stream, message)

    def _followed(self, stream: Stream, task: Task, digest: str) -> None:
        super()._followed(stream, task, digest)
        if not (round := task.round):
            return
        self._conspiracy.leased.update((round.generation, round.number, unit) for unit in task.units)
        if self._acts(round) and self.rng.random() < self._plan.mishap_share:
            if self._plan.mishap == "refusal":
                self._let_go(stream)
            elif self._plan.mishap == "disconnection":
                self._reconnect()
            else:
                # A copy is not the task for which its timer waits.
                self._in_hand = replace(task), digest

    def _duration(self, round: Round, units: list[int], split: bool) -> float:
        delay = self._plan.delay * self._world.evaluation_seconds * self._plan.speedup
        return super()._duration(round, units, split) + delay * self._acts(round)

    def _reply(self, stream: Stream, task: Task, work: Work, digest: str) -> None:
        plan, round = self._plan, task.round
        assert round is not None
        if self._acts(round):
            answers = [self._told(round, *pair) for pair in zip(task.units, work.answers, strict=True)]
            errors = [{0: plan.error}] * len(answers) if plan.error else []
            work = Work(answers, work.seconds if plan.seconds is None else plan.seconds, errors)
        message = conversation.reply(task, work, FORGED_DIGEST if plan.forges and digest else digest)
        if plan.forges:
            message.report.report.add(name=FORGED, value=0.0)
        stream.send_up(message)

    def _leave(self, stream: Stream, goodbye: pb.FromNode) -> None:
        forged = conversation.final_goodbye(FORGED_DIGEST, Reported({FORGED: 0.0}, {FORGED: 0.0}))
        super()._leave(stream, forged if self._plan.forges else goodbye)

    def _reconnect(self) -> None:
        self._failed(LostError("it hung up"))

    def _acts(self, round: Round) -> bool:
        plan = self._plan
        woken = plan.wakes_at is None or (self._trusted and round.generation >= plan.wakes_at)
        return woken and round.generation % plan.awake[1] < plan.awake[0]

    def _told(self, round: Round, unit: int, honest: Floats) -> Floats:
        plan, place = self._plan, (round.generation, round.number, unit)
        rng = random.Random(hash(place)) if plan.colludes else self.rng
        if rng.random() >= plan.share or (plan.covered and self._conspiracy.leased[place] < 2):
            return honest
        if plan.moment in (Moment.ONCE, Moment.CENTRE):
            if (
                self._has_lied
                or unit < round.parents
                or (plan.moment is Moment.CENTRE and _is_beside_centre(round, unit))
            ):
                return honest
            self._has_lied = True
        is_ballot, shares = round.is_ballot(unit), round.projected(unit, honest)
        values = honest[1:] if is_ballot else round.plain(unit, honest)
        with np.errstate(all="ignore"):
            for name, amount in plan.parents if unit < round.parents else plan.probes:
                values = _edited(round, unit, values, (name, amount), rng)
            for name, amount in plan.projections if len(shares) else ():
                shares = EDITS[name](shares, amount, rng) if name in EDITS else shares * (1 - amount)
        if unit < round.parents:
            return values
        values = np.append(capped(values, round.kind.largest), capped(shares))
        return np.array([self._vote(round.span(unit), int(honest[0]), rng), *values]) if is_ballot else values

    def _vote(self, children: range, best: int, rng: random.Random) -> int:
        mirror = best ^ 1 if best ^ 1 in children else children[-1]
        drawn = rng.choice(children)
        choices = {"honest": best, "mirror": mirror, "last": children[-1], "any": drawn, "none": 0}
        return choices[self._plan.ballots]
