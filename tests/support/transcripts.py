"""A coordinator and nodes that exchange messages only when a test tells them to, with no sockets and no clock."""

import random
from pathlib import Path

from seedswarm.core import conversation
from seedswarm.core.conversation import Conversation, Prepare, Task
from seedswarm.core.rounds.evaluator import Evaluator
from seedswarm.core.rounds.round import Work
from seedswarm.core.wire import seedswarm_pb2 as pb
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.keys import Key
from seedswarm.storage.store import Store
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.logic import Coordinator
from seedswarm_node.replica.state import Replica
from support import run_text

CERTIFICATE = b"certificate"


class Table:
    """A coordinator, and nodes that act only when a test tells them to."""

    def __init__(self, text=None):
        self.run = RunFile.parse(text or run_text(200, "population = 8, unit = 1"))
        self.problem = build(self.run.proposal, self.run.local)
        self.folder = RunFolder(Path(), Key(bytes(32)), HubStore(":memory:"))
        self.folder.adopt(self.run)
        self.core = Coordinator(
            self.run, self.folder.key, CERTIFICATE, self.folder.saved(), random.Random(0), 0
        )
        self.core.control(self.folder.store.controls(0))
        self.now, self.inboxes, self.events = 0.0, [], []

    def poll(self):
        output = self.core.poll(self.now)
        self.folder.store.save(output.changes)
        self.events += output.changes.events
        for stream, message in output.messages:
            self.inboxes[stream].append(message)

    def node(self, name, invite="public", certificate=CERTIFICATE, greet=True, called=None):
        node = Node(self, name, invite, certificate, called)
        while greet and node.inbox and not node.inbox[0].HasField("update"):
            node.act()
        return node

    def play(self, *nodes, until):
        while self.core.generations.ledger.generation < until:
            assert any(node.inbox for node in nodes), self.core.situation()
            for node in nodes:
                if node.inbox:
                    node.act()


class Node:
    def __init__(self, table, name, invite, certificate, called=None):
        self.table, self.stream, self.inbox, self.tasks = table, len(table.inboxes), [], []
        key, invite = Key(name.encode().ljust(32)[:32]), table.folder.invite(invite, ["table:1"])
        self.talk = Conversation(key, invite, conversation.Role(called or name), certificate)
        table.inboxes.append(self.inbox)
        table.core.opened(self.stream, table.now)
        table.poll()

    def send(self, message):
        self.table.core.received(self.stream, message, self.table.now)
        self.table.poll()

    def act(self):
        if reply := self.reply():
            self.send(reply)

    def reply(self):
        problem = self.table.problem
        match self.talk.receive(self.inbox.pop(0)):
            case Prepare(genesis=None):
                return self.talk.describe(problem.description)
            case Prepare(genesis=genesis):
                self.replica = Replica(genesis, problem.space, Store(":memory:"), None, None)
                return self.talk.ready(0, genesis.head, 1)
            case Task() as task:
                self.tasks.append(task)
                self.replica.follow(task, lambda generation: None)
                evaluator = Evaluator(problem.objective, self.replica.parameters)
                work = Work([evaluator.answer(task.round, unit) for unit in task.units], 0)
                return conversation.reply(
                    task, work, self.replica.parameters.digest() if task.update.digest else ""
                )
            case pb.FromNode() as reply:
                return reply

    def refusal(self):
        *_, last, closed = self.inbox
        assert closed is None
        return pb.Notice.Code.Name(last.refusal.code)
