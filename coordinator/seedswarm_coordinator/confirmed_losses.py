"""Keeps the losses that anchors have measured themselves. Only those are reported, and only those choose an export."""

from __future__ import annotations

import math

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round
from seedswarm.search.rounds import parent_loss_and_gap
from seedswarm_coordinator.hub.output import Changes


class ConfirmedLosses:
    """Holds the lowest and the latest, each as a generation and the loss of its parameters."""

    def __init__(self, best: tuple[int, float] | None) -> None:
        self.best = best or (0, math.inf)
        self.latest = -1, math.inf

    def learn(self, round: Round, parents: list[Floats], is_provisional: bool, changes: Changes) -> None:
        """Take in anchors' answers for a round's parent, and note where the run stands.

        If the search `is_provisional`, its latest point may be a false claim, so the run stands on the best.
        """
        loss = parent_loss_and_gap(round, parents)[0]
        if loss == math.inf:
            return
        if loss <= self.best[1]:
            self.best = changes.notes["best"] = round.generation, loss
        if round.generation >= self.latest[0]:
            self.latest = round.generation, loss
        generation, loss = self.best if is_provisional else self.latest
        changes.notes["measured"] = {"generation": generation, "loss": loss, "is_result": is_provisional}
