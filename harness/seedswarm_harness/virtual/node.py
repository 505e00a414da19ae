"""A node's shell in virtual time: the real logic, replica and objective, with no processes or sockets."""

from __future__ import annotations

import heapq
import math
import random
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from seedswarm.core import conversation
from seedswarm.core.chain.amendments import stage_of
from seedswarm.core.conversation import Conversation, DivergedError, Prepare, Role, Task, TryLaterError
from seedswarm.core.errors import LostError, UserError
from seedswarm.core.rounds.evaluator import Evaluator
from seedswarm.core.rounds.pieces import Piece, pieces
from seedswarm.core.rounds.round import Round, Work
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.core.wire.reported import NO_REPORT, Reported
from seedswarm.objectives.compare import Survey
from seedswarm.objectives.loading import Problem
from seedswarm.objectives.reporting import make_report
from seedswarm.storage.archive import stored_lineage, stored_tip
from seedswarm.storage.keys import Key
from seedswarm.storage.store import Store
from seedswarm_coordinator.hub.controls import VOUCHED
from seedswarm_harness import liars
from seedswarm_harness.links import Link
from seedswarm_harness.results import Observed
from seedswarm_harness.scenario import Group
from seedswarm_harness.virtual.hub import CERTIFICATE, VirtualHub
from seedswarm_harness.virtual.list_store import ListStore
from seedswarm_harness.virtual.network import Access, Clock, Stream
from seedswarm_node import recovery
from seedswarm_node.recovery import Recovery
from seedswarm_node.replica import divergence
from seedswarm_node.replica.state import Replica


@dataclass
class World:
    """What all nodes of a simulation share."""

    clock: Clock
    problem: Problem
    evaluation_seconds: float
    tolerance: float
    spread: float
    """The slowest point takes this many times as long as the quickest."""
    on_step: Callable[[Replica], None] = lambda replica: None
    on_exit: Callable[[VirtualNode, UserError], None] = lambda node, error: None
    streams: count[int] = field(default_factory=count)

    def cost(self, round: Round, piece: Piece) -> float:
        """A piece's time, in mean evaluations. A point takes as long on any node of the same speed."""
        rows = range(piece.start, min(piece.stop, round.cost(piece.unit)))
        if self.spread == 1:
            return len(rows)
        draws = (
            random.Random(f"{round.generation} {round.number} {piece.unit} {row}").random() for row in rows
        )
        return math.fsum(self.spread**draw for draw in draws) * math.log(self.spread) / (self.spread - 1)


class VirtualNode:
    """A simulated node, which the virtual clock and its stream drive."""

    def __init__(
        self,
        world: World,
        name: str,
        group: Group,
        upstream: VirtualHub[Any],
        seen: Observed,
        rng: random.Random,
    ) -> None:
        self.name, self.group, self.seen, self.rng = name, group, seen, rng
        self.access = Access(Link.parse(group.link), rng)
        self.store = ListStore() if group.behind else Store(":memory:")
        self.role, self.upstream = Role(name), upstream
        self.stream: Stream | None = None
        self.done = False
        self.liar = liars.find(group.liar)(rng, world.tolerance) if group.liar else None
        self.objective = world.problem.objective
        self._world, self._key = world, Key(rng.randbytes(32))
        if group.trusted:
            upstream.folder.add_invite(VOUCHED)
            upstream.core.control(upstream.folder.store.controls(world.clock.now))
        self._invite = upstream.folder.invite(group.terms(name).name, ["virtual:0"])
        self._recovery = Recovery(Path(name), False, rng, world.clock.now)
        self._replica: Replica | None = None
        self._in_hand: tuple[Task, str] | None = None
        self._begun: tuple[Round, list[int], float] | None = None
        """The latest lease, and when the workers are done with it. They go on while the node is not connected."""
        self._just_connected = False
        self._reported = NO_REPORT
        self._life = 0
        """A count of its crashes and exits. A timer set before the latest one does nothing."""
        self.running = False

    @property
    def workers(self) -> int:
        return self.group.workers

    def start(self) -> None:
        if not self.running and not self.done:
            self.running = True
            self._later(self.access.connect_seconds, self._connect)

    def crash(self, silently: bool = False) -> None:
        """Stop at once, and lose all but the key and the store."""
        if self.stream:
            self.stream.sever() if silently else self.stream.close_up()
        self.running = False
        self.stream = self._replica = self._in_hand = self._begun = None
        self._life += 1

    def closed(self, stream: Stream) -> None:
        if stream is self.stream:
            self._failed(LostError("the other end closed the connection"))

    def received(self, stream: Stream, message: pb.FromCoordinator) -> None:
        if stream is not self.stream:
            return
        self._let_go(stream)
        try:
            match self._conversation.receive(message):
                case pb.FromNode() as reply:
                    stream.send_up(reply)
                case Prepare() as prepare:
                    stream.send_up(self._prepare(prepare))
                case Task() as task:
                    self._do(stream, task)
        except DivergedError as error:
            end = self.store.last() or self.store.checkpoint()
            if end and divergence.give_way(self.store, end.generation, None):
                self._replica = None
            self._failed(error)
        except Exception as error:
            if not isinstance(error, TryLaterError):
                self._replica = None
            self._failed(error)

    def _later(self, seconds: float, action: Callable[[], None]) -> None:
        life = self._life
        self._world.clock.after(seconds, lambda: action() if life == self._life else None)

    def _failed(self, error: Exception) -> None:
        """Connect again later, or stop, as the real node would."""
        try:
            retry = self._recovery.failed(error)
        except UserError as cause:
            assert self.stream is not None
            self._leave(self.stream, conversation.goodbye(str(cause)))
            self._world.on_exit(self, cause)
            return
        if self.stream:
            self.stream.close_up()
            self._recovery.disconnected(self._world.clock.now)
        self.stream = self._in_hand = None
        self._later(retry.seconds + self.access.connect_seconds, self._connect)

    def _connect(self) -> None:
        world = self._world
        if not self.upstream.up or world.clock.now < self.access.cut_until:
            self._failed(LostError("cannot reach the coordinator"))
            return
        role = replace(self.role, tip=stored_tip(self.store))
        self._conversation = Conversation(self._key, self._invite, role, CERTIFICATE)
        self.stream = Stream(next(world.streams), world.clock, self.access, self.upstream, self)
        self._just_connected = True
        self.upstream.accept(self.stream)

    def _prepare(self, prepare: Prepare) -> pb.FromNode:
        problem, genesis = self._world.problem, prepare.genesis
        if genesis is None:
            return self._conversation.describe(problem.description)
        if self._replica is None:
            stage = stage_of(genesis, prepare.amendment)
            self._stage = stage.contents
            Survey(problem.description).check(stage.contents.description, prepare.profile)
            self._replica = Replica(genesis, problem.space, self.store, None, None, prepare.amendment)
            self._replica.load(_ignore)
            self.store.set_notes(run=self._invite.run.hex())
        recovery.check_not_ahead(stored_lineage(self.store), self._replica.generation, prepare)
        if divergence.follow_restore(self.store, self._replica.generation, prepare.lineage, None):
            self._replica.load(_ignore)
        self._recovery.joined()
        return self._ready(prepare)

    def _ready(self, prepare: Prepare) -> pb.FromNode:
        assert self._replica is not None
        return self._conversation.ready(
            self._replica.generation, self._replica.head, self.workers, self.store.amendments()
        )

    def _do(self, stream: Stream, task: Task) -> None:
        replica = self._replica
        assert replica is not None
        if self.liar and task.update.notice.code == pb.Notice.TRUSTED:
            self.liar.trusted = True
        replica.follow(task, _ignore)
        self._world.on_step(replica)
        self._recovery.followed()
        self._followed(stream, task, replica.parameters.digest() if task.update.digest or task.finish else "")

    def _followed(self, stream: Stream, task: Task, digest: str) -> None:
        self._reported = self._report(task) if task.asks_anchor else NO_REPORT
        if task.finish:
            self._leave(stream, conversation.final_goodbye(digest, self._reported))
        elif task.round is None:
            stream.send_up(conversation.reply(task, None, digest, self._reported))
        else:
            self._in_hand = task, digest
            if not self.liar or self.liar.answers:
                now, seconds = (
                    self._world.clock.now,
                    self._duration(task.round, task.units, task.update.lease.split),
                )
                if not (self._just_connected and self._begun and self._begun[:2] == (task.round, task.units)):
                    self._begun = task.round, task.units, now + seconds
                    self.seen.begun += sum(map(task.round.cost, task.units))
                left = max(0.0, self._begun[2] - now)
                self._later(left, partial(self._answer, stream, task, digest, seconds))
            self._just_connected = False

    def _report(self, task: Task) -> Reported:
        assert self._replica is not None
        evaluator, reported = Evaluator(self.objective, self._replica.parameters), NO_REPORT
        if task.update.report:
            problem = replace(self._world.problem, objective=self.objective)
            reported = make_report(problem, self._stage, evaluator.parent)
        if task.update.scaling:
            # A real node also goes on without one.
            with suppress(Exception):
                return replace(reported, scaling=evaluator.renewed_scaling(self._replica.generation).tolist())
        return reported

    def _duration(self, round: Round, units: list[int], split: bool) -> float:
        """How long the workers take, each taking the next piece as soon as it is free."""
        if self.liar and not self.liar.computes:
            return 0.0
        world, workers = self._world, self.group.workers
        parts = pieces(round, units, workers if split else 1, hasattr(self.objective, "losses"))
        loads = [0.0] * min(workers, len(parts))
        for part in parts:
            heapq.heapreplace(loads, loads[0] + world.cost(round, part))
        return max(loads) * world.evaluation_seconds * self.group.slowdown

    def _answer(self, stream: Stream, task: Task, digest: str, seconds: float) -> None:
        """Evaluate a lease and reply. This runs when its time is up, so a dropped lease costs nothing."""
        if not self._in_hand or self._in_hand[0] is not task:
            return
        assert task.round is not None
        round, liar = task.round, self.liar
        self._in_hand = None
        units = [liar.instead(round, unit) for unit in task.units if liar.computes] if liar else task.units
        work = self._evaluate(round, units, seconds)
        if liar:
            answers, lies = liars.falsify(liar, round, task.units, work.answers)
            work = Work(answers, seconds)
            self.seen.lies += lies
        self._recovery.evaluated()
        self._reply(stream, task, work, digest)

    def _evaluate(self, round: Round, units: list[int], seconds: float) -> Work:
        assert self._replica is not None
        evaluator = Evaluator(self.objective, self._replica.parameters)
        losses, errors = [], []
        for unit in units:
            losses.append(evaluator.results(round, unit, self._replica.locate(round, unit)))
            errors.append(evaluator.errors)
        return Work.of(round, units, losses, seconds, errors)

    def _reply(self, stream: Stream, task: Task, work: Work, digest: str) -> None:
        stream.send_up(conversation.reply(task, work, digest, self._reported))

    def _let_go(self, stream: Stream) -> None:
        if self._in_hand:
            (task, digest), self._in_hand = self._in_hand, None
            stream.send_up(conversation.reply(task, None, digest, self._reported))

    def _leave(self, stream: Stream, goodbye: pb.FromNode) -> None:
        stream.send_up(goodbye)
        self.done, self.running, self.stream = True, False, None
        self._life += 1


def _ignore(generation: int) -> None:
    pass
