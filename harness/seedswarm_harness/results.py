"""What a simulation found: the run's status, and for each node its bytes, idle share and lies."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field

from seedswarm.core.arrays import Floats
from seedswarm.core.rounds.round import Round
from seedswarm_coordinator.status import Summary
from seedswarm_harness.liars import fingerprint


@dataclass
class Observed:
    """What the harness saw of one identity, and the coordinator cannot see."""

    liar: str | None = None
    bytes_up: int = 0
    bytes_down: int = 0
    begun: int = 0
    """Evaluations that it has begun, in virtual time."""
    lies: list[str] = field(default_factory=list)


class Results:
    """Collects what the harness observes during a simulation."""

    def __init__(self) -> None:
        self.nodes: defaultdict[str, Observed] = defaultdict(Observed)
        self._committed: set[str] = set()

    def observe(self, round: Round, answers: list[Floats]) -> None:
        self._committed.update(fingerprint(round, unit, answer) for unit, answer in enumerate(answers))

    def extend(self, summary: Summary, relayed: dict[str, list[Summary]]) -> Summary:
        """Add each node's bytes, lies and idle share to a run's summary.

        `relayed` holds each relay's nodes. Idle is the share of the run's time not spent on finished leases.
        """
        seconds, places = summary["seconds"], {name: place for place, name in enumerate(self.nodes)}
        members = [node | {"behind": relay} for relay, behind in relayed.items() for node in behind]
        nodes = sorted(summary["nodes"] + members, key=lambda node: places.get(node["name"], len(places)))
        for node in nodes:
            seen = self.nodes[node["name"]]
            node |= {"bytes_up": seen.bytes_up, "bytes_down": seen.bytes_down}
            node["idle_share"] = max(0.0, 1 - node["busy_seconds"] / seconds) if seconds else 1.0
            if seen.liar:
                committed = len(self._committed.intersection(seen.lies))
                node |= {"liar": seen.liar, "lies_told": len(seen.lies), "lies_committed": committed}
        volunteers = [node for node in nodes if node["state"] != "anchor"] or nodes
        return summary | {
            "nodes": nodes,
            "idle_share": sum(node["idle_share"] for node in volunteers) / max(1, len(volunteers)),
            "bytes_up": sum(node["bytes_up"] for node in nodes),
            "bytes_down": sum(node["bytes_down"] for node in nodes),
        }
