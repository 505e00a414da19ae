"""Breaks a virtual swarm at random, heals it, and demands the chain of an undisturbed run."""

from __future__ import annotations

import random
from functools import partial

from seedswarm.runs.in_process import InProcessRun
from seedswarm.runs.runfile import RunFile
from seedswarm.search.stopping import Stopping
from seedswarm.storage.store import Store
from seedswarm_harness.links import PRESETS
from seedswarm_harness.scenario import Group, Scenario
from seedswarm_harness.virtual.swarm import VirtualSwarm
from seedswarm_node.replica.state import Replica

STORM_SECONDS = 120.0
# Once faults stop, the slowest of these scenarios needs a small part of this.
CALM_SECONDS = 20_000.0

_RUN = """
seed = {seed}
objective = {{ use = "sphere", dimensions = 24, noise = 0.01 }}
strategy = {{ {strategy} }}
stop = {{ generations = {generations} }}
"""
_STRATEGIES = {
    'use = "gradient", population = 16': 30,
    'use = "vote", population = 8, ballots = 4': 30,
    'use = "subspace", dimensions = 4, population = 8': 100,
    'use = "snake", refit = 1, population = 7': 30,
}


class BrokenPromiseError(Exception):
    """A disturbed run did something that an undisturbed one would not."""


class Chaos:
    """One random swarm and its random faults, all drawn from a seed."""

    def __init__(self, seed: int) -> None:
        self.faults = 0
        self._seed = seed
        self._rng = rng = random.Random(seed)
        strategy, generations = rng.choice(list(_STRATEGIES.items()))
        run = RunFile.parse(_RUN.format(seed=seed, strategy=strategy, generations=generations))
        self._history = _undisturbed(run)
        groups = tuple(
            Group(
                link=rng.choice(list(PRESETS)),
                slowdown=rng.choice([1, 1, 3, 100]),
                workers=rng.choice([1, 4]),
            )
            for _ in range(rng.randint(1, 6))
        )
        self.swarm = VirtualSwarm(run, Scenario(groups, seed=seed, evaluation_ms=rng.choice([50, 200, 500])))
        self.swarm.world.on_step = self._check_node
        self.swarm.coordinator.on_poll = lambda: self.swarm.coordinator.core.dispatcher.check()
        self._store = self.swarm.coordinator.folder.store
        self.swarm.clock.after(rng.uniform(0, 3), self._inject_fault)

    def run(self) -> None:
        """Play the run and check its result. Raises BrokenPromiseError, with the seed that repeats it."""
        try:
            over = self.swarm.run(STORM_SECONDS + CALM_SECONDS)
        except Exception as error:
            raise BrokenPromiseError(f"seed {self._seed}: {error!r}") from error
        self._require(over, "the run did not finish after the faults stopped")
        _set_locked(self._store, False)
        result = self.swarm.result()
        head, digest = self._history[-1]
        self._require(result["head"] == head.hex(), "the head is not that of an undisturbed run")
        for node in result["nodes"]:
            self._require(node["state"] != "banned" and not node["reason"], f"{node['name']} was punished")
            self._require(node["digest"] in (None, digest), f"{node['name']} ended on other parameters")

    def _require(self, holds: bool, complaint: str) -> None:
        if not holds:
            raise BrokenPromiseError(f"seed {self._seed}: {complaint}")

    def _check_node(self, replica: Replica) -> None:
        """Check that a node's step is the undisturbed run's, and is already on the coordinator's disk."""
        found = replica.head, replica.parameters.digest()
        self._require(found == self._history[replica.generation], f"generation {replica.generation} changed")
        stored = last.generation if (last := self._store.last()) else 0
        self._require(replica.generation <= stored, "a step was sent before it was stored")

    def _inject_fault(self) -> None:
        rng, clock, coordinator = self._rng, self.swarm.clock, self.swarm.coordinator
        node = rng.choice(list(self.swarm.nodes.values()))
        seconds = rng.choice([0.1, 2.0, 10.0, 90.0])
        match rng.choice(["coordinator crash", "node crash", "partition", "duplicate", "full disk"]):
            case "coordinator crash" if coordinator.up:
                coordinator.crash(silently=rng.random() < 0.2)
                clock.after(seconds, coordinator.start)
            case "node crash":
                node.crash(silently=rng.random() < 0.3)
                clock.after(seconds, node.start)
            case "partition":
                node.access.cut_until = clock.now + seconds
            case "duplicate" if node.stream:
                setattr(node.stream, rng.choice(["duplicate_up", "duplicate_down"]), True)
            case "full disk":
                fill = rng.choice([partial(_set_full, node.store), partial(_set_locked, self._store)])
                fill(True)
                clock.after(seconds, partial(fill, False))
        self.faults += 1
        if clock.now < STORM_SECONDS:
            clock.after(rng.expovariate(1 / 3), self._inject_fault)


def _set_locked(store: Store, locked: bool) -> None:
    """Fail every write."""
    store.db.execute(f"PRAGMA query_only = {int(locked)}")


def _set_full(store: Store, full: bool) -> None:
    """Fail each new record with the error of a full disk, by making it outgrow the database's limit."""
    store.db.executescript(
        "CREATE TABLE IF NOT EXISTS ballast (bytes); PRAGMA max_page_count = 1000; "
        "CREATE TRIGGER IF NOT EXISTS full BEFORE INSERT ON records BEGIN INSERT INTO ballast SELECT zeroblob(1e7); END"
        if full
        else "DROP TRIGGER IF EXISTS full"
    )


def _undisturbed(run: RunFile) -> list[tuple[bytes, str]]:
    """The head and the parameters' digest at each generation."""
    in_process, stopping = InProcessRun.of(run), Stopping(run.stop)
    history = [(in_process.search.head, in_process.parameters.digest())]
    while in_process.step(stopping):
        history.append((in_process.search.head, in_process.parameters.digest()))
    return history
