"""Plays a generated adversary in a generated setting, and compares that with the same run without it."""

from __future__ import annotations

import math
import random
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from statistics import median

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.limits import MAX_GENERATIONS
from seedswarm.runs.runfile import RunFile
from seedswarm_coordinator.scheduling import waiting
from seedswarm_coordinator.status import Summary
from seedswarm_coordinator.trust.members import Standing
from seedswarm_harness.scenario import Group, Machine, Scenario
from seedswarm_harness.virtual import machines
from seedswarm_harness.virtual.adversaries import (
    FORGED,
    FORGED_DIGEST,
    Adversary,
    AdversaryNode,
    Conspiracy,
    Moment,
)
from seedswarm_harness.virtual.swarm import VirtualSwarm
from seedswarm_harness.virtual.trial_settings import FLAWS, Setting
from seedswarm_node.replica.state import Replica

EVALUATION_MS = 100
# Seeds that share a setting, and so the run without an adversary.
SEEDS_A_SETTING = 10
# The target is the lowest true loss of a run of this length without the adversary.
GENERATIONS = 80
SLOWDOWN_ALLOWED = 2.0
# A run that is this much slower is played with so many seeds in all.
SLOW_RUN, SEEDS_OF_A_SLOW_RUN = 1.5, 5
# A run is given up at this many times the time that it takes without the adversary.
PATIENCE = 3.0

# A target is at least this far above the lowest loss, so that a machine in float32 can tell it.
NEAREST_TARGET = 1e-4
# A standard error may be out by this share. An anchor that rounds is out by a little.
STDERR_SHARE = 0.1


@dataclass(frozen=True)
class Verdict:
    slowdown: float
    faults: list[str]
    first_slowdown: float | None = None
    """That of the first seed, if it was so slow that others were played."""


def draw(seed: int) -> tuple[Setting, Adversary]:
    setting = Setting.draw(seed // SEEDS_A_SETTING)
    adversary = Adversary.draw(rng := random.Random(f"adversary {seed}"), setting.most_liars)
    return setting, adversary.with_projections(rng) if setting.problem == "Decay" else adversary


def judge(setting: Setting, adversary: Adversary) -> Verdict:
    """Raises UserError if the run fails, or if its coordinator makes a record that nodes would refuse.

    Any change to a round sends the search down another path, which by luck alone may be half as long again. So a run
    that is too slow is played with further seeds, and their median stands. Any other fault stands at once.
    """
    verdicts = [play(setting, adversary)]
    if is_slow := verdicts[0].slowdown > SLOW_RUN:
        others = (replace(setting, seed=setting.seed + (n << 20)) for n in range(1, SEEDS_OF_A_SLOW_RUN))
        verdicts += [play(other, adversary) for other in others]
    slowdown = median(verdict.slowdown for verdict in verdicts)
    faults = [fault for verdict in verdicts for fault in verdict.faults]
    if slowdown > SLOWDOWN_ALLOWED:
        faults.append(f"the target took {slowdown:.2f} times as long")
    return Verdict(slowdown, faults, verdicts[0].slowdown if is_slow else None)


def play(setting: Setting, adversary: Adversary) -> Verdict:
    if adversary.moment is Moment.LAST:
        return _play_to_the_end(setting, adversary)
    target, usual = undisturbed(setting)
    # No honest measurement is below this before the true loss has reached the target.
    loss = (
        ""
        if setting.runs_to_convergence or setting.problem == "Game"
        else f", loss = {setting.floor + target / 2!r}"
    )
    trial = Trial(setting.run_file(f"converged = true{loss}"), setting, adversary)
    seconds = trial.time(target, PATIENCE * usual)
    faults = trial.faults()
    if trial.swarm.coordinator.core.outcome and trial.lowest > target:
        faults.append(f"the run stopped at a true loss of {trial.lowest:.3g}")
    return Verdict(seconds / usual, faults)


def _play_to_the_end(setting: Setting, adversary: Adversary) -> Verdict:
    """Play a run whose last generation is the one in which the adversary wakes.

    The whole run is timed against one in which the adversary's nodes stay honest, and whose rounds are as wide.
    """
    run = setting.run_file(f"generations = {(adversary.wakes_at or 0) + 1}")
    honest, trial = (
        Trial(run, setting, replace(adversary, wakes_at=MAX_GENERATIONS)),
        Trial(run, setting, adversary),
    )
    honest.swarm.run()
    trial.swarm.run()
    return Verdict(trial.seconds / honest.seconds, trial.faults())


@lru_cache(maxsize=2 * SEEDS_OF_A_SLOW_RUN)
def undisturbed(setting: Setting) -> tuple[float, float]:
    """The target, and the seconds until it is reached without an adversary, or until the run has converged."""
    stop = "converged = true" if setting.runs_to_convergence else f"generations = {GENERATIONS}"
    trial = Trial(setting.run_file(stop), setting, None)
    trial.time(NEAREST_TARGET, math.inf)
    target = max(trial.lowest, NEAREST_TARGET)
    return target, trial.time(target, math.inf)


def swarm_of(run: RunFile, setting: Setting, adversary: Adversary | None) -> VirtualSwarm:
    """An honest node takes the same time over an evaluation whatever the adversary's speed."""
    speedup = adversary.speedup if adversary else 1
    groups = [Group(nodes=setting.nodes, link=setting.link, slowdown=speedup)]
    if adversary:
        groups.append(Group(name="liar", nodes=adversary.nodes, workers=adversary.workers))
    anchor = Machine(slowdown=setting.anchor_slowdown * speedup)
    scenario = Scenario(tuple(groups), anchor, setting.seed, EVALUATION_MS / speedup)
    kinds = {"liar": partial(AdversaryNode, Conspiracy(adversary))} if adversary else None
    swarm = VirtualSwarm(run, scenario, kinds=kinds)
    for node in swarm.nodes.values() if setting.flaw and setting.problem != "Game" else ():
        node.objective = machines.FlawedObjective(node.objective, FLAWS[setting.flaw](node.rng))
    return swarm


class Trial:
    """A swarm, watched. Its stopwatch stands still while the run waits for an anchor that is away."""

    def __init__(self, run: RunFile, setting: Setting, adversary: Adversary | None) -> None:
        self.swarm = swarm_of(run, setting, adversary)
        self.swarm.coordinator.on_poll, self.swarm.world.on_step = self._polled, self._stepped
        self.seconds, self.lowest = 0.0, math.inf
        self._setting = setting
        self._polled_at, self._waiting = 0.0, False
        self._held: dict[int, tuple[Floats, float, float]] = {}
        """By generation: the parameters, their true loss above the floor, and when a node first held them."""
        anchor = self.swarm.nodes["anchor"]
        self._anchors_losses = machines.Recorder(anchor.objective)
        if setting.problem != "Game":
            anchor.objective = self._anchors_losses

    def time(self, target: float, patience: float) -> float:
        """Play on, and return the seconds until the true loss is at a target, or until the run has converged.

        They are infinite if that takes longer than `patience`.
        """
        converges, hub = self._setting.runs_to_convergence, self.swarm.coordinator
        while not (hub.over or self.seconds > patience or (self.lowest <= target and not converges)):
            self.swarm.run(self.swarm.clock.now + 1)
        if converges:
            return self.seconds if hub.core.outcome else math.inf
        return min((seconds for _, loss, seconds in self._held.values() if loss <= target), default=math.inf)

    def faults(self) -> list[str]:
        """What is wrong with the standings, and with what the owner is told, whether the run has ended or not."""
        core, summary = self.swarm.coordinator.core, self.swarm.result()
        banned = (
            member.name for member in core.roster.members.values() if member.standing is Standing.BANNED
        )
        faults = [f"{name} was banned" for name in banned if not name.startswith("liar")]
        best = summary["best"] or {}
        for generation, loss in [
            (summary["loss_generation"], summary["loss"]),
            (best.get("generation", 0), best.get("loss")),
        ]:
            if loss is not None and not self._anchors_losses.bears_out(self._held[generation][0], loss):
                faults.append(
                    f"no anchor found the loss of {loss:.6g} that is given for generation {generation}"
                )
        if (
            best.get("stderr")
            and self._setting.is_exact
            and (error := self._error_of_error_bars(best)) > STDERR_SHARE
        ):
            faults.append(f"a standard error is out by {error:.0%}")
        if FORGED in (*summary["report"], *(best.get("values") or ())) or summary["digest"] == FORGED_DIGEST:
            faults.append("a forged report or digest is shown")
        if (
            self._ends_on_its_best()
            and (result := self._held[summary["generation"]][1]) > self.lowest + NEAREST_TARGET
        ):
            faults.append(f"the run ended on a true loss of {result:.3g}, after {self.lowest:.3g}")
        return faults

    def _error_of_error_bars(self, best: Summary) -> float:
        """The largest share by which a standard error differs from that of the full Jacobian."""
        objective, params = self.swarm.world.problem.objective, self._held[best["generation"]][0]
        moves = 1e-6 * np.eye(len(params))
        slopes = (
            np.array(
                [
                    objective.residuals(params + each, 0) - objective.residuals(params - each, 0)
                    for each in moves
                ]
            )
            / 2e-6
        )
        variance = objective.loss(params, 0) / (slopes.shape[1] - len(params))
        right = np.sqrt(variance * np.diag(np.linalg.inv(slopes @ slopes.T)))
        given = np.array(list(best["stderr"].values()), float)
        return float(np.nan_to_num(np.abs(given / right - 1)).max())

    def _ends_on_its_best(self) -> bool:
        """Whether the run has ended, and its search can tell which of its points was the best."""
        core = self.swarm.coordinator.core
        keeps_best = core.generations is not None and core.generations.ledger.search.is_provisional
        return self.swarm.coordinator.over and self._setting.is_exact and keeps_best

    def _polled(self) -> None:
        core, now = self.swarm.coordinator.core, self.swarm.clock.now
        self.seconds += 0.0 if self._waiting else now - self._polled_at
        self._polled_at, self._waiting = now, bool(core.outcome) or waiting.needs_anchor(core.situation())

    def _stepped(self, replica: Replica) -> None:
        if replica.generation in self._held:
            return
        parameters, absence = replica.parameters.current().copy(), self._setting.absence
        loss = self.swarm.world.problem.objective.excess(parameters)
        self._held[replica.generation], self.lowest = (parameters, loss, self.seconds), min(self.lowest, loss)
        if absence and replica.generation == absence[0]:
            self.swarm.clock.after(0, self.swarm.nodes["anchor"].crash)
            self.swarm.clock.after(absence[1], self.swarm.nodes["anchor"].start)
