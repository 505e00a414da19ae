"""Judges a Gauss-Newton descent's steps: how far the next may go, and whether the descent has stalled."""

from __future__ import annotations

from dataclasses import replace

from seedswarm.search.strategies.cma.gauss_newton.state import State

# A step that gains this share of what the model promised lets the next be twice as long. That saves HYMOD 11%.
GOOD = 0.6
# One that gains less than this share has failed,
POOR = 0.15
# and the next is at most this share of it, unless poorly known slopes may be to blame.
SHRINK = 0.6
# The radius shrinks to no less than this share at a time. Without that, rounded fits take 64% more evaluations.
LEAST_SHRINK = 0.1
# A descent has stalled once its loss has not fallen by this share,
PROGRESS = 0.01
# in the evaluations of so many Jacobians. With one, fits take 8% to 29% more evaluations.
PATIENCE = 3


def resized(state: State, share: float, length: float, is_to_blame: bool) -> State:
    """Resize the trust region after a step that has gained a `share` of its promise.

    Unless the step's `length` `is_to_blame` for a failure, the slopes are first given a chance to be measured better.
    """
    if share > POOR:
        radius = max(state.radius, (2 if share > GOOD else 1) * length)
        return replace(state, radius=radius, checks=False, has_failed=False)
    if not (is_to_blame or state.has_failed):
        return replace(state, checks=True, has_failed=True)
    radius = max(LEAST_SHRINK * state.radius, SHRINK * min(length, state.radius))
    return replace(state, radius=radius, checks=True, has_failed=False)


def judged(state: State, evaluations: int, axes: int) -> State:
    """Count a round's evaluations, unless it has made clear progress."""
    if (loss := state.centre.loss) < (1 - PROGRESS) * state.marked_loss:
        return replace(state, marked_loss=loss, idle=0, has_stalled=not loss)
    idle = state.idle + evaluations
    return replace(state, idle=idle, has_stalled=idle >= PATIENCE * (axes + 1))
