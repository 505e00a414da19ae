"""Comparing two answers."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.core.wire.trust_settings import Trust
from seedswarm_coordinator.trust.agreement import AnswerComparer, Gap

PARENT, PROBE = 0, 2


def round_of(kind=Kind.PAIRS):
    return Round(0, 0, 0, kind, 0, 0.01, 0, 8, 1, 1, 2, False, 10.0)


def calibrated(round, noise=0.0):
    """Its anchor has seen pairs that differ by 1, and repeats that differ by `noise`."""
    comparer, answer = AnswerComparer(Trust()), np.array([0.5, -0.5])
    for _ in range(8):
        comparer.saw_anchor(round, PROBE, answer)
        comparer.saw_repeat(round, PROBE, answer, answer + noise)
    return comparer


@pytest.mark.parametrize(
    ("theirs", "noise", "gap"),
    [
        ([0.5, -0.5], 0, Gap.MATCH),
        ([0.53, -0.47], 0, Gap.MATCH),
        ([0.6, -0.4], 0, Gap.NEAR),
        ([0.9, -0.1], 0, Gap.FAR),
        ([-0.5, 0.5], 0, Gap.WILD),
        ([1e12 + 0.5, 1e12 - 0.5], 0, Gap.WILD),
        ([np.inf, -0.5], 0, Gap.WILD),
        ([0.8, -0.2], 0.3, Gap.MATCH),
        ([-0.5, 0.5], 0.3, Gap.NEAR),
        ([1e12 + 0.5, 1e12 - 0.5], 0.3, Gap.WILD),
    ],
)
def test_the_tolerance_follows_what_anchors_measured(theirs, noise, gap):
    round = round_of()
    assert calibrated(round, noise).gap(round, PROBE, np.array(theirs), np.array([0.5, -0.5])) is gap


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.sampled_from([Kind.PAIRS, Kind.SIDES, Kind.SLOPES, Kind.GRADIENT]), *[st.floats(width=32)] * 4)
def test_order_does_not_matter_and_no_answer_widens_its_own_tolerance(kind, a, b, c, d):
    round, one, other = round_of(kind), np.array([a, b]), np.array([c, d])
    comparer = calibrated(round)
    assert comparer.gap(round, PROBE, one, other) is comparer.gap(round, PROBE, other, one)
    if not comparer.gap(round, PROBE, one, np.array([0.5, -0.5])):
        assert np.abs(one - [0.5, -0.5]).max() < 0.1


def test_ballots_for_different_children_are_a_near_miss_only_if_their_losses_tie():
    round = round_of(Kind.BALLOT)
    comparer, best = AnswerComparer(Trust()), np.array([3, -1.0])
    comparer.saw_anchor(round, PROBE, best)
    assert comparer.gap(round, PROBE, best, np.array([4, -1.001])) is Gap.NEAR
    assert comparer.gap(round, PROBE, best, np.array([4, -2.0])) is Gap.WILD


def test_a_mismatch_asks_for_repeats_but_changes_no_tolerance():
    round = round_of()
    comparer = AnswerComparer(Trust())
    assert (comparer.to_repeat(round, [PARENT, 2, 3]), comparer.can_blame(round, PROBE)) == ([], False)
    before = comparer.chances(round, PROBE)
    for _ in range(100):
        comparer.saw_gap(round, PROBE, exact=False, with_anchor=True)
    assert comparer.to_repeat(round, [PARENT, 2, 3]) == [2, 3]
    assert comparer.chances(round, PROBE) == before
