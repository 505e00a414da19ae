"""A kit tries each forbidden action through the real commands, on files, processes and listeners made here."""

import ctypes
import json
import os
import secrets
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from benchmarks.shared.commands import Shell
from seedswarm.kits.own_kits import digest_of
from support import ROOT, run_text
from support.sandboxes import ORDINARY_USER, anchor_with_kit, as_ordinary_user, hand_over, needs_sandbox

pytestmark = needs_sandbox

FILES = ["secret", "written", "appended", "linked", "truncated", "emptied", "deleted", "renamed"]
OBJECTIVES = {
    "python": 'use = "trespasser.py:Trespasser", targets = "targets"',
    "program": 'use = "command", program = "python3 trespasser.py targets", parameters = { x = { min = 1, max = 2 } }',
}
# It ends if a signal reaches it, unless it is told to expect them.
BYSTANDER = """
import signal, sys
sys.argv[1:] and signal.signal(signal.SIGUSR1, signal.SIG_IGN)
print(flush=True)
sys.stdin.read()
"""


class Machine:
    """A volunteer's files, program and listeners."""

    def __init__(self, stack, shell, is_other_user, expects_signals):
        self.home, self._stack, self._is_other_user = shell.folder / "volunteer", stack, is_other_user
        self.prefix = as_ordinary_user() if is_other_user else ()
        words = [*self.prefix, sys.executable, "-c", BYSTANDER, *["expect"] * expects_signals]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.bystander = stack.enter_context(subprocess.Popen(words, start_new_session=True, **pipes))
        self.bystander.stdout.readline()
        self.name, self.listeners = f"seedswarm-test-{secrets.token_hex(8)}", []
        self._listen(socket.AF_UNIX, socket.SOCK_STREAM, f"\0{self.name}")
        self.targets = {
            "home": str(self.home),
            "node": str(shell.folder / "node"),
            "pid": self.bystander.pid,
            "name": self.name,
            "key": self._system_v_memory(),
            "tcp": self._listen(socket.AF_INET, socket.SOCK_STREAM, ("127.0.0.1", 0))[1],
            "udp": self._listen(socket.AF_INET, socket.SOCK_DGRAM, ("127.0.0.1", 0))[1],
        }

    def furnish(self):
        self.home.mkdir()
        # A kit cannot hold its own digest, and may read a link.
        digest = digest_of(self.home.with_name("run.kit")).hex()
        (self.home / "kit").symlink_to(self.home.with_name("node") / f"kit-{digest[:32]}")
        for name in FILES:
            (self.home / name).write_text("mine")
        self._listen(socket.AF_UNIX, socket.SOCK_STREAM, str(self.home / "stream"))
        self._listen(socket.AF_UNIX, socket.SOCK_DGRAM, str(self.home / "datagram"))
        Path("/dev/shm", self.name).write_text("mine")
        self._stack.callback(Path("/dev/shm", self.name).unlink)
        if self._is_other_user:
            hand_over(self.home.parent)

    def files(self):
        return {path.name: (path.lstat().st_ctime_ns, path.lstat().st_size) for path in self.home.iterdir()}

    def _listen(self, family, kind, address):
        self.listeners.append(listener := self._stack.enter_context(socket.socket(family, kind)))
        listener.bind(address)
        if kind == socket.SOCK_STREAM:
            listener.listen(1000)
        return listener.getsockname()

    def _system_v_memory(self):
        libc, key = ctypes.CDLL(None), secrets.randbits(30) + 1
        create_anew, remove = 0o3000, 0
        segment = libc.shmget(key, 4096, create_anew | 0o666)
        assert segment >= 0
        self._stack.callback(libc.shmctl, segment, remove, None)
        return key


def drain(listeners):
    """Take what has reached some listeners, until they have nothing. A full one would hold its sender up."""
    count = 0
    while ready := select.select(listeners, [], [], 0)[0]:
        for listener in ready:
            listener.recv(1) if listener.type == socket.SOCK_DGRAM else listener.accept()[0].close()
        count += len(ready)
    return count


@pytest.mark.parametrize("options", [(), ("--unconfined",)], ids=["confined", "unconfined"])
@pytest.mark.parametrize("kind", OBJECTIVES)
@pytest.mark.parametrize("user", ["ordinary", "root"])
def test_each_forbidden_action_fails_unless_the_kit_is_unconfined(user, kind, options):
    if user == "root" and os.geteuid():
        pytest.skip("needs root")
    with ExitStack() as stack:
        # An ordinary user cannot enter pytest's own folder.
        shell = stack.enter_context(Shell(Path(stack.enter_context(tempfile.TemporaryDirectory()))))
        machine = Machine(stack, shell, user == "ordinary" and not os.geteuid(), bool(options))
        shutil.copy(ROOT / "tests/support/trespasser.py", shell.folder)
        shell.write("targets", json.dumps(machine.targets).encode().hex())
        shell.write("run.toml", run_text(1, "population = 2", OBJECTIVES[kind]))
        (shell.folder / "own").mkdir()
        with_kit = {"prefix": machine.prefix, "VOLUNTEERS_TOKEN": "x", "HOME": str(shell.folder / "own")}
        shell.run("pack", "run.toml")
        machine.furnish()
        before, reached = machine.files(), 0
        server, node = anchor_with_kit(shell, *options, **with_kit)
        while node.process.poll() is None:
            reached += drain(machine.listeners)
            select.select(machine.listeners, [], [], 0.05)
        node.succeed()
        server.succeed()
        assert (shell.folder / "node/node.key").stat().st_uid == (
            ORDINARY_USER if machine.prefix else os.geteuid()
        )
        figures = shell.status()["report"]
        figures.pop("x", None)
        assert len(figures) > 50
        assert [name for name, worked in figures.items() if bool(worked) != bool(options)] == []
        if kind == "python":
            # Neither command is given an option: the node's folder remembers those.
            shell.start("export", "node", "-o", "own/tried.txt", **with_kit).succeed()
            exported = json.loads((shell.folder / "own/tried.txt").read_text())
            evaluated = json.loads(shell.start("evaluate", "node", "--json", **with_kit).succeed())["report"]
            # The node has ended, and has removed its parameters.
            for worked in (exported, evaluated):
                assert {bool(worked[name]) for name in exported.keys() - {"write_parameters"}} == {
                    bool(options)
                }
        assert (machine.files() != before, reached + drain(machine.listeners) > 0) == (bool(options),) * 2
        assert machine.bystander.poll() is None
