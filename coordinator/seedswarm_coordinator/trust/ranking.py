"""The volunteers' ranks, by their checked evaluations."""

from __future__ import annotations

from collections.abc import Iterable

from seedswarm_coordinator.trust.members import Member, Standing


def ranks(members: Iterable[Member]) -> dict[Member, int]:
    """Rank the trusted members that have checked evaluations, best first and from 1. Equal amounts share a rank."""
    earners = [member for member in members if member.checked and member.standing is Standing.TRUSTED]
    earners.sort(key=lambda member: -member.checked)
    places: dict[int, int] = {}
    return {member: places.setdefault(member.checked, place) for place, member in enumerate(earners, 1)}
