"""Divides the workers among the descents, the scan and CMA-ES, by what each has lately gained.

With few workers they take turns, a generation each. Either way, a descent that holds the best point comes first.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import Enum

from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.limits import MAX_RANKED
from seedswarm.search.strategies.cma import differences, memos, places, scanning, stepping
from seedswarm.search.strategies.cma.descent import Descent, Needs
from seedswarm.search.strategies.cma.descents import MOST_DESCENTS, Descents
from seedswarm.search.strategies.cma.gauss_newton import stepping as gauss_newton
from seedswarm.search.strategies.cma.gauss_newton.fit import Fit
from seedswarm.search.strategies.cma.memos import Place


class Method(Enum):
    DESCENTS = "descents"
    SAMPLING = "CMA-ES"
    SCAN = "the scan"


# Each method's weight if it has lately gained nothing, and if it has gained all that it could.
WEIGHTS = {
    Method.DESCENTS: (0.1, 0.7),
    Method.SAMPLING: (1.0, 2.5),
    Method.SCAN: (0.1, 1.0),
}
# Those of the descents, if there are residuals.
# Without it, the slowest fits of three peaks take over 6,000 evaluations to converge, and not 3,400.
FIT_WEIGHTS = 3.0, 6.0
# A new best point, or the end of a descent, changes a method's gain by this much.
# Without it, 256 workers take 42% more turns on Rastrigin's function.
NEWS = 0.3
# The gain from a new best point fades over so many evaluations for each coordinate.
# Without it, they take a median of 74 turns there from a far start, and not 66.
MEMORY = 100
# A descent from a random place has gained if it ends this near to the best loss, as a share of its whole fall.
# Without it, they take 84.
COMPETITIVE = 0.1
# The searches share rounds once the workers are enough for so many gradients, and for one beside CMA-ES.
# Without it, 24 workers reach 3 points fewer of COCO's targets in 30 turns.
SHARED_GRADIENTS = 2.4
# Until then, so many descents come first. Two that agree may end the search.
# Without it, easy problems take 19% more evaluations.
OPENING_DESCENTS = 2
# Fits to residuals are cheap beside CMA-ES, and more often end on a plateau.
OPENING_FITS = 5
# One that takes more steps than this may be following a valley without end, and leaves every other turn to the rest.
LONG_FIT = 12
# The descent that holds the best point may take this share of the workers. Without it, 32 workers take 7% more turns.
LEADERS_SHARE = 0.6
# It may take this share if that gives it the Hessian. Without it, 200 workers take 19% more turns.
HESSIAN_SHARE = 0.9
# The trial points of each other descent.
OTHERS_TRIALS = 3
# On an exact loss, CMA-ES gains no more from a population of over so many for each coordinate.
USEFUL_POPULATION = 128


@dataclass
class Plan:
    """The workers that each search of a generation may use."""

    descents: list[tuple[Descent, int]] = field(default_factory=list)
    scan: int = 0
    samples: bool = False
    """Whether CMA-ES has those that are left."""
    hurries: bool = False
    """Whether the first run of CMA-ES waits if those are too few, so that the round stays one turn."""


class Sharing:
    def __init__(self, decoder: CmaDecoder, descents: Descents) -> None:
        self._decoder, self._descents = decoder, descents
        self._axes = differences.free_axes(decoder)
        self._gradient = differences.points(self._axes, surveys=False)
        self._first_population = decoder.settings.least_population(decoder.description)
        self._quasi_newton, self._gauss_newton = stepping.needs(decoder), gauss_newton.needs(decoder)
        self._weights = dict(WEIGHTS)
        # A box that dwarfs the start is searched by CMA-ES alone, and the run does not converge until it has been.
        if decoder.description.residuals and not places.box_dwarfs_start(decoder):
            self._weights[Method.DESCENTS] = FIT_WEIGHTS
        self._gains = {Method.DESCENTS: 1.0, Method.SAMPLING: 0.0, Method.SCAN: NEWS}
        self._spent = dict.fromkeys(Method, 0.0)
        """Each method's evaluations, each divided by its weight at the time."""

    @property
    def most_workers(self) -> int:
        """About how many workers the searches can keep busy together."""
        if not self._decoder.settings.quasi_newton:
            return self._useful_population
        descent = self._workers_for(self._quasi_newton, self._quasi_newton.most_trials, MAX_RANKED)
        return self._useful_population + MOST_DESCENTS * descent + scanning.MOST_SWEEPS * self._decoder.count

    @property
    def _useful_population(self) -> int:
        return min(USEFUL_POPULATION * max(2, self._axes), MAX_RANKED)

    def plan(self, workers: int, precise: int, best: float, is_sampling: bool) -> Plan:
        """Divide the workers, of whom only the `precise` ones can take finite differences.

        `best` is the best point's loss. CMA-ES needs only one worker until it `is_sampling`.
        """
        descents = self._descents.in_order(workers // self._gradient + 1)
        leads = descents[0].loss <= best < math.inf or not self._descents.begun
        if workers < max(SHARED_GRADIENTS * self._gradient, self._gradient + self._first_population + 2):
            is_long = self._decoder.description.residuals and descents[0].steps > LONG_FIT
            if is_long and self._decoder.generation % 2:
                return self._take_turns(precise, self._descents.in_order(2)[-1], leads=False)
            return self._take_turns(precise, descents[0], leads)
        share = max(self._share(Method.DESCENTS), LEADERS_SHARE * leads) if is_sampling else 1.0
        share = 1.0 if self._descents.tries_choices else share
        room = max(self._gradient, min(int(workers * share), workers - 1, precise))
        if leads and room < (hessian := self._needs(descents[0]).hessian_workers) <= HESSIAN_SHARE * precise:
            room = int(hessian)
        scan = min(int(workers * self._share(Method.SCAN)), max(0, precise - room) // 3)
        return Plan(self._among(descents, room), scan if best < math.inf else 0, samples=True, hurries=leads)

    def population(self, plan: Plan, workers: int, taken: int, least: int, noisy: bool) -> int:
        """How many candidates CMA-ES has beside the `taken` evaluations of others: enough to fill the last turn."""
        settings = self._decoder.settings
        may_wait = self._descents.tries_choices or (plan.hurries and least == self._first_population)
        if may_wait and plan.descents and workers - taken < least:
            return 0
        if settings.population != "auto":
            return least
        spare = -(-(taken + least) // workers) * workers - taken
        return max(least, min(spare // 2 * 2, MAX_RANKED if noisy else self._useful_population))

    def learn(self, evaluations: dict[Method, int], finder: Method | None) -> None:
        """Take in what each method has spent on a generation, and which of them has found a new best point."""
        for method, spent in evaluations.items():
            # What the first descent spends is no reason to keep later ones waiting.
            if self._descents.finished:
                self._spent[method] += spent / self._weight(method)
            if method is not Method.DESCENTS:
                faded = self._gains[method] * math.exp(-spent / (MEMORY * self._gradient))
                self._gains[method] = min(1.0, faded + NEWS * (method is finder))

    def descended(self, descent: Descent, best: float) -> None:
        """Take in a descent's step. Any descent finds new best points for a while, so only its end tells its worth."""
        if descent.ended and descent.began is Place.RANDOM:
            gained = descent.loss - best < COMPETITIVE * (descent.first_loss - descent.loss)
            self._gains[Method.DESCENTS] += NEWS * (gained - self._gains[Method.DESCENTS])

    def _weight(self, method: Method) -> float:
        least, most = self._weights[method]
        return least + (most - least) * self._gains[method]

    def _share(self, method: Method) -> float:
        return self._weight(method) / sum(map(self._weight, Method))

    def _take_turns(self, workers: int, descent: Descent, leads: bool) -> Plan:
        """Give the generation to the method that has had the least for its weight."""
        opening = OPENING_FITS if self._decoder.description.residuals else OPENING_DESCENTS
        comes_first = leads or self._descents.finished < opening or self._descents.tries_choices
        method = Method.DESCENTS if comes_first else min(Method, key=self._spent.__getitem__)
        if method is Method.SCAN:
            return Plan(scan=-(-2 * self._gradient // workers) * workers)
        return Plan([(descent, workers)]) if method is Method.DESCENTS else Plan(samples=True)

    def _among(self, descents: list[Descent], room: int) -> list[tuple[Descent, int]]:
        """Give descents workers in turn, while there is `room` in the round, and in the step."""
        decoder, shares = self._decoder, list[tuple[Descent, int]]()
        step_bytes = decoder.longest_step - decoder.max_step_bytes - memos.longest(decoder.count, False)
        for descent in descents:
            needs = self._needs(descent)
            taken = needs.first_workers
            if descent.steps:
                # Only the first descent gets the Hessian at the cost of the next one's.
                trials, spare = (OTHERS_TRIALS, room // 2) if shares else (needs.most_trials, room)
                taken = min(self._workers_for(needs, trials, spare), room // self._gradient * self._gradient)
            step_bytes -= needs.hessian_step_bytes if taken >= needs.hessian_workers else needs.step_bytes
            if shares and not (0 < taken <= room and step_bytes >= 0):
                break
            shares.append((descent, taken))
            room -= taken
        return shares

    def _needs(self, descent: Descent) -> Needs:
        return self._gauss_newton if isinstance(descent, Fit) else self._quasi_newton

    def _workers_for(self, needs: Needs, trials: int, spare: int) -> int:
        """The workers for a step with so many trial points, and with the Hessian if that fits in the `spare` ones."""
        return (trials + self._axes * (spare >= needs.hessian_workers)) * self._gradient
