"""Writes down the open round's leases and answers as they come, and plays them back after a restart."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from seedswarm.core.rounds.round import Work
from seedswarm_coordinator.scheduling.backlog import Backlog
from seedswarm_coordinator.scheduling.leases import Lease, Node
from seedswarm_coordinator.scheduling.speed import SpeedEstimate
from seedswarm_coordinator.trust.members import Member

Entry = dict[str, Any]
"""Plain values, which JSON can hold."""


def leased(lease: Lease) -> Entry:
    audits = [lease.tally.audits(unit) for unit in lease.units]
    return {
        "member": lease.node.member.key,
        "units": list(lease.units),
        "audits": audits,
        "split": lease.split,
    }


def answered(lease: Lease, work: Work, trial: bool) -> Entry:
    return {
        "member": lease.node.member.key,
        "units": lease.units,
        "answers": [answer.tolist() for answer in work.answers],
        "losses": work.losses and [losses.tolist() for losses in work.losses],
        "errors": [list(errors.items()) for errors in work.errors],
        "trial": trial,
    }


def play_back(entries: Iterable[Entry], backlog: Backlog, members: Mapping[str, Member]) -> list[Lease]:
    """Give a round's answers to its new tally. Returns the leases that were out, on which the round counts again."""
    tally, out = backlog.tally, dict[Member, Entry]()
    for entry in entries:
        member, units = members.get(entry["member"]), entry["units"]
        if member is None or not all(map(tally.holds, units)):
            continue
        if "audits" in entry:
            out[member] = entry
            for unit, audits in zip(units, entry["audits"], strict=True):
                tally.restore_audits(unit, audits)
            continue
        out.pop(member, None)
        for place, unit in enumerate(units):
            losses = np.array(entry["losses"][place]) if entry["losses"] else None
            trial = entry["trial"] or not member.counts
            errors = dict(entry["errors"][place]) if entry["errors"] else {}
            tally.add(member, unit, np.array(entry["answers"][place]), errors, trial, losses)
    backlog.review(tally.probes + tally.parents)
    leases = []
    for member, entry in out.items():
        units = entry["units"]
        pace = SpeedEstimate(len(units), seconds=member.evaluation_seconds)
        leases.append(lease := Lease(Node(member, pace), tally, split=entry["split"]))
        for unit in units:
            lease.add(unit)
            if member.counts and unit in backlog.open:
                backlog.hold(lease, unit, again=True)
        backlog.review(units)
    return leases
