"""A scenario: groups of nodes, with their links, speeds, churn and honesty."""

from __future__ import annotations

import random
from collections import Counter
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from seedswarm.core.chain.genesis import Seed
from seedswarm.core.errors import UserError, printable
from seedswarm.core.limits import INVITE_USES, MAX_NAME_BYTES, MAX_WORKERS
from seedswarm.core.settings import StrictSettings
from seedswarm.util.toml import parse_toml, read_toml
from seedswarm_coordinator.hub.controls import LOCAL, PUBLIC, VOUCHED, Terms
from seedswarm_harness import liars
from seedswarm_harness.links import Link

# Each node takes some 30 kB in virtual time.
MAX_NODES = 200_000
# A node's name is its group's and its number.
MAX_GROUP_NAME_BYTES = MAX_NAME_BYTES - len(f"-{MAX_NODES}")
NOT_IN_FOLDER_NAMES = '\\/:*?"<>|'


class Machine(StrictSettings):
    """A simulated node's link and speed."""

    link: str = "perfect"
    workers: int = Field(default=1, ge=1, le=MAX_WORKERS)
    slowdown: float = Field(default=1, ge=1)
    """Evaluations take this many times as long."""


class Group(Machine):
    """Some nodes that are alike, as a [[group]] table describes them."""

    name: str = "node"
    nodes: int = Field(default=1, ge=0, le=MAX_NODES)
    join_after_s: float = Field(default=0, ge=0)
    up_s: float | None = Field(default=None, ge=0.1)
    """The mean time until a node is killed."""
    down_s: float = Field(default=5, ge=0.01)
    """The mean time until a killed node comes back."""
    liar: str | None = None
    trusted: bool = False
    """Whether the owner vouches for them, as with `invite --trusted`."""
    relay: bool = False
    behind: str | None = None
    """An earlier group of relays, among which these nodes are dealt."""

    @field_validator("name")
    @classmethod
    def _check_name(cls, name: str) -> str:
        """A name becomes that of each node, and of its folder."""
        if not name or printable(name, MAX_GROUP_NAME_BYTES) != name or set(name) & set(NOT_IN_FOLDER_NAMES):
            raise ValueError(
                f"{name!r:.60} should be 1 to {MAX_GROUP_NAME_BYTES} bytes of printable text, with single spaces "
                f"between words and none of {NOT_IN_FOLDER_NAMES}"
            )
        return name

    def terms(self, name: str) -> Terms:
        """The invite with which one of these nodes joins."""
        return LOCAL if name == "anchor" else VOUCHED if self.trusted else PUBLIC

    def lifetime(self, rng: random.Random) -> float | None:
        return self.up_s and rng.expovariate(1 / self.up_s)

    def absence(self, rng: random.Random) -> float:
        return rng.expovariate(1 / self.down_s)


class _TopLevel(StrictSettings):
    seed: Seed = 0
    evaluation_ms: float | None = Field(default=None, gt=0)
    evaluation_spread: float = Field(default=1, ge=1, le=1e6)
    anchor: dict[str, Any] = {}
    group: list[dict[str, Any]] = []


@dataclass(frozen=True)
class Scenario:
    groups: tuple[Group, ...]
    anchor: Machine = Machine()  # noqa: RUF009
    seed: int = 0
    evaluation_ms: float | None = None
    """In virtual time, what one evaluation costs."""
    evaluation_spread: float = 1.0
    """In virtual time, how many times as long the slowest point takes as the quickest."""

    def __post_init__(self) -> None:
        for machine in (self.anchor, *self.groups):
            Link.parse(machine.link)
        relays = set[str | None]([None])
        for group in self.groups:
            if group.liar:
                liars.find(group.liar)
            if group.behind not in relays:
                raise UserError(f"behind = {group.behind!r:.40} names no earlier group with relay = true")
            if group.trusted and group.behind:
                raise UserError(
                    f"`{group.name}` is behind a relay, so set trusted = true on that relay instead"
                )
            if group.relay and (group.liar or group.slowdown > 1 or not group.nodes):
                raise UserError(
                    f"the relays `{group.name}` need at least one node, and take no liar or slowdown"
                )
            relays.add(group.name if group.relay else None)
        if (total := sum(group.nodes for group in self.groups)) > MAX_NODES:
            raise UserError(f"a simulation takes up to {MAX_NODES:,} nodes, not {total:,}")
        dealt = self.relays()
        joiners = Counter(dealt.get(name) for name in self.nodes() if name != "anchor")
        if (most := max(joiners.values(), default=0)) > INVITE_USES:
            raise UserError(f"a coordinator or a relay takes up to {INVITE_USES:,} nodes, not {most:,}")

    @classmethod
    def read(cls, path: Path) -> Self:
        return read_toml(path, lambda text: cls.parse(text, path.absolute().parent))

    @classmethod
    def parse(cls, text: str, folder: Path = Path()) -> Self:
        top = _TopLevel.read(parse_toml(text))
        if not top.model_fields_set:
            raise UserError("the scenario is empty; add a [[group]] table, such as one with nodes = 4")
        groups = [Group.read(table, f"group {number}") for number, table in enumerate(top.group, 1)]
        located = (group.model_copy(update={"liar": liars.locate(group.liar, folder)}) for group in groups)
        anchor = Machine.read(top.anchor, "anchor")
        return cls(tuple(located), anchor, top.seed, top.evaluation_ms, top.evaluation_spread)

    @classmethod
    def simple(
        cls, nodes: int, link: str = "perfect", dishonest: tuple[str, ...] = (), seed: int = 0
    ) -> Self:
        """A scenario of `nodes` nodes on one kind of link. `dishonest` makes some of them lie, as in "3:flip"."""
        groups = []
        for text in dishonest:
            count, _, kind = text.partition(":")
            if not count.isdecimal() or not kind:
                raise UserError(f"--liars {text} should look like 3:flip")
            fields = {"name": kind if kind in liars.KINDS else "liar", "liar": liars.locate(kind, Path())}
            groups.append(Group.read({"nodes": int(count), "link": link} | fields, "--liars"))
        honest = nodes - sum(group.nodes for group in groups)
        if honest < 0:
            raise UserError(f"there are more liars than the {nodes} nodes; --nodes counts them too")
        return cls((Group.read({"nodes": honest, "link": link}), *groups), seed=seed)

    def nodes(self) -> dict[str, Group]:
        """Each node's group, by the node's name, the anchor first."""
        named = {"anchor": Group(name="anchor", **self.anchor.model_dump())}
        taken = Counter[str]()
        for group in self.groups:
            named |= {f"{group.name}-{taken[group.name] + n}": group for n in range(1, group.nodes + 1)}
            taken[group.name] += group.nodes
        return named

    def relays(self) -> dict[str, str]:
        """For each node that is behind a relay, that relay's name."""
        nodes = self.nodes()
        turns = {
            kind: cycle([name for name, group in nodes.items() if group.relay and group.name == kind])
            for kind in {group.behind for group in self.groups}
        }
        return {name: next(turns[group.behind]) for name, group in nodes.items() if group.behind}

    @property
    def present_at_start(self) -> int:
        """How many nodes the run waits for, so that start-up is no part of what is measured."""
        return 1 + sum(
            group.nodes for group in self.groups if not (group.join_after_s or group.up_s or group.behind)
        )
