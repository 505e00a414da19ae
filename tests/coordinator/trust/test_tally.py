"""Whose answers a unit needs, and which one is committed."""

import random

import numpy as np
import pytest

from seedswarm.core.rounds.kinds import Kind
from seedswarm.core.rounds.round import Round
from seedswarm.core.wire.trust_settings import Trust
from seedswarm_coordinator.trust.judge import Judge
from seedswarm_coordinator.trust.members import Member, Standing
from seedswarm_coordinator.trust.tally import Need, Panel, Tally

ROUND = Round(0, 0, 0, Kind.PAIRS, 0, 0.01, 0, 8, 1, 1, 2, False, 10.0)
PARENT, PROBE = 0, 2
TRUE, FALSE, HUGE, FAILED = [0.5, -0.5], [-0.5, 0.5], [1e9, -1e9], [np.inf, np.inf]


def member(standing=Standing.TRUSTED):
    return Member("key", "name", "public", standing, confirmations=1e9)


def tally_of(audit=0.0, suspect=False):
    judge = Judge(Trust(audit=audit, share=1))
    judge.committed(Kind.PAIRS, 0.5)
    judge.committed(None, 1.0)
    tally = Tally(ROUND, range(ROUND.units), judge, random.Random(0))
    tally.panel = Panel(14, suspect)
    return tally


def answer(tally, unit, values, by=None):
    by = by or member()
    tally.entrust(by, unit)
    tally.add(by, unit, np.array(values), {}, trial=not by.counts)
    return by


def answers_needed(tally, unit, first, then):
    """How many nodes must answer, if the `first` ones say that and all later ones `then`."""
    count = 0
    while tally.need(unit, ()):
        answer(tally, unit, first[count] if count < len(first) else then)
        count += 1
    return count


@pytest.mark.parametrize(
    ("unit", "audit", "first", "then", "needed"),
    [
        (PROBE, 0, [], TRUE, 1),
        (PROBE, 0, [], FAILED, 2),
        (PROBE, 0, [], HUGE, 3),
        (PROBE, 1, [], TRUE, 3),
        (PARENT, 0, [], [9.5], 3),
        (PARENT, 0, [], [0.0], 8),
        (PROBE, 0, [FAILED], TRUE, 2),
        (PROBE, 0, [HUGE], TRUE, 6),
        (PROBE, 1, [FALSE, FALSE], TRUE, 8),
    ],
)
def test_how_many_answers_a_unit_takes(unit, audit, first, then, needed):
    tally = tally_of(audit)
    assert answers_needed(tally, unit, first, then) == needed
    assert [choice.tolist() for choice in tally.choices()] == [then]


def test_an_anchor_outweighs_any_number_of_others():
    tally = tally_of(audit=1)
    for _ in range(5):
        answer(tally, PROBE, FALSE)
    answer(tally, PROBE, TRUE, member(Standing.ANCHOR))
    assert (tally.need(PROBE, ()), tally.choices()[0].tolist()) == (None, TRUE)


def test_a_jury_blames_every_dissenter_and_nobody_sooner():
    tally = tally_of(audit=1)
    colluders = [answer(tally, PROBE, FALSE) for _ in range(2)]
    honest = [answer(tally, PROBE, TRUE) for _ in range(5)]
    assert tally.need(PROBE, ()) is Need.JUROR
    assert not any(each.evidence for each in colluders + honest)
    answer(tally, PROBE, TRUE)
    assert [each.evidence > 0 for each in colluders + honest] == [True] * 2 + [False] * 5


def test_a_dispute_waits_for_an_anchor_while_few_are_trusted():
    tally = tally_of(audit=1, suspect=True)
    honest = answer(tally, PROBE, TRUE)
    for _ in range(6):
        answer(tally, PROBE, FALSE)
    assert (tally.need(PROBE, ()), honest.evidence) == (Need.ANCHOR, 0)


def test_a_newcomers_answer_is_never_committed_and_a_voided_one_is_dropped():
    tally = tally_of()
    answer(tally, PROBE, TRUE, member(Standing.PROBATION))
    assert (tally.need(PROBE, ()), tally.choices()) == (Need.ANYONE, [])
    assert tally.void(answer(tally, PROBE, FALSE)) == [PROBE]
    assert (tally.need(PROBE, ()), tally.choices()) == (Need.ANYONE, [])
