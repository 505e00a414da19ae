"""Who of the nodes online can audit, and how much of the swarm's speed the audits take."""

from __future__ import annotations

from seedswarm_coordinator.scheduling.leases import Node
from seedswarm_coordinator.scheduling.online import OnlineNodes
from seedswarm_coordinator.trust.judge import Judge
from seedswarm_coordinator.trust.tally import LARGEST_QUORUM, Panel


def panel(online: OnlineNodes, judge: Judge) -> Panel:
    """Describe who can audit now. More auditors than twice the largest quorum change nothing."""
    few_trusted = 3 * len(online.counting) <= 2 * len(online.nodes)
    trust, size = judge.trust, min(len(online.auditors), 2 * LARGEST_QUORUM)
    volunteers = len(online.counting) - len(online.anchors)
    shares_fit = volunteers * trust.share >= 1 or "share" in trust.model_fields_set
    return Panel(size, few_trusted and bool(online.anchors), shares_fit)


def audit_share(online: OnlineNodes, judge: Judge) -> float:
    """How many further evaluations audits add to each one, by the standing of the nodes online."""
    trust, rate = judge.trust, judge.reputations.audit_rate
    rates = sum(min(1.0, rate(node.member)) * node.pace.workers for node in _audited(online, judge))
    workers = sum(node.pace.workers for node in online.counting)
    return trust.check * (1 + trust.audit) * rates / max(1, workers)


def usable_share(online: OnlineNodes, judge: Judge) -> float:
    """The share of the swarm's speed that one turn can use.

    Others must repeat all that a node does beyond its `trust.share`, so a node that dwarfs them is of little help.
    """
    trust, widest = judge.trust, max((node.speed for node in _audited(online, judge)), default=0.0)
    if not (trust.check and widest > trust.share * online.speed and panel(online, judge).shares_fit):
        return 1.0
    # The swarm's speed is a running sum, so rounding may leave it below that of its one measured node.
    return (1 - widest / max(online.speed, widest)) / (1 - trust.share)


def _audited(online: OnlineNodes, judge: Judge) -> list[Node]:
    is_spared = judge.reputations.goes_unaudited
    return [node for node in online.counting if not (node.member.is_anchor or is_spared(node.member))]
