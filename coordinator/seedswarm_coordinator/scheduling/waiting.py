"""Says, for the owner, what the open round is waiting for."""

from __future__ import annotations

from collections import Counter

from seedswarm.core.limits import STORED_SECONDS
from seedswarm.util.units import counted
from seedswarm_coordinator.scheduling.dispatcher import Dispatcher
from seedswarm_coordinator.trust.tally import Need

NAMED_NODES = 4
# A run's folder stores only the text of its situation, so the first words say what kind it is.
_FOR_ANCHOR = "waiting for an anchor"


def halts(situation: str) -> bool:
    """Whether a situation keeps the run from going on at all."""
    return situation.startswith("waiting")


def needs_anchor(situation: str) -> bool:
    """Whether a situation is a halt that an anchor would end."""
    return situation.startswith(_FOR_ANCHOR)


def shortage(dispatcher: Dispatcher) -> str:
    """Say which nodes are missing, if the run cannot go on as usual."""
    online, backlog = dispatcher.online, dispatcher.backlog
    if online.anchors or (online.counting and not dispatcher.judge.trust.check):
        return ""
    if not online.nodes:
        return "waiting for nodes"
    if len(online.counting) < 2:
        return f"{_FOR_ANCHOR}: fewer than two trusted nodes are online"
    if backlog and any(backlog.need(unit) is Need.ANCHOR for unit in backlog.for_auditors):
        return f"{_FOR_ANCHOR}: only one can confirm a result that would end the run"
    if backlog and (disputed := [unit for unit in backlog.retries if unit in backlog.open]):
        names = sorted(member.name for member in backlog.tally.answerers(disputed[0]))
        return f"{_FOR_ANCHOR} or another trusted node, since the answers of {_listed(names)} differ"
    return "no anchor is online: going on by agreement between trusted nodes"


def quorum(dispatcher: Dispatcher, wanted: int) -> str:
    """Say how many volunteers are ready, in a run that begins with `wanted` nodes, anchors included."""
    if not (anchors := len(dispatcher.online.anchors)):
        return "waiting for more nodes before it begins"
    return f"waiting, {len(dispatcher.nodes) - anchors:,} of {counted(wanted - anchors, 'volunteer')}"


def idleness(dispatcher: Dispatcher, widest: int, most_workers: float) -> str:
    """Say so if workers have nothing to do.

    A fixed population has rounds of up to `widest` evaluations. Otherwise that is zero, and the search itself can keep
    `most_workers` busy.
    """
    online = dispatcher.online
    workers = sum(node.pace.workers for node in online.counting)
    if not widest and workers > most_workers:
        return (
            f"more workers cannot help: this search can use about {most_workers:,.0f} at once, "
            "and the others rest"
        )
    if online.usual.seconds < online.usual.latency + STORED_SECONDS or not 0 < 2 * widest < workers:
        return ""
    return (
        f"rounds of {widest:,} evaluations leave most of the {workers:,} workers idle; "
        'set [strategy] population = "auto", and go on with `seedswarm serve --amend`'
    )


def outstanding(dispatcher: Dispatcher) -> str:
    """Say how many units are not settled, and which nodes have work on them."""
    online, backlog = dispatcher.online, dispatcher.backlog
    assert backlog is not None
    owed: Counter[str] = Counter()
    for node in online.counting:
        if (lease := node.lease) and lease.tally is backlog.tally:
            owed[node.member.name] += sum(unit in backlog.open for unit in lease.units)
        if node.queued:
            owed[node.member.name] += len(node.queued.units)
    units = f"{counted(len(backlog.open), 'piece')} of work"
    if names := [name for name, _ in (+owed).most_common()]:
        return f"waiting for {units} from {_listed(names)}"
    if names := [node.member.name for node in online.counting if node not in online.idle]:
        return f"waiting for {_listed(names)} to catch up or finish earlier work, and take {units}"
    return f"waiting for a node that can take {units}"


def _listed(names: list[str]) -> str:
    more = len(names) - NAMED_NODES
    return ", ".join(names[:NAMED_NODES]) + (f" and {more:,} more" if more > 0 else "")
