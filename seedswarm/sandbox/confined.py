"""Starts a command in a sandbox, and says why this machine cannot."""

from __future__ import annotations

import os
import platform
import signal
import subprocess
import sys
from contextlib import closing, suppress
from functools import cache

from seedswarm.children.python_child import PythonChild
from seedswarm.core.errors import printable
from seedswarm.sandbox import grants, refusals
from seedswarm.sandbox.policy import Places, Policy
from seedswarm.sandbox.refusals import Refusal
from seedswarm.sandbox.syscalls import PROCESSORS
from seedswarm.util import scratch

_WARDEN = "seedswarm.sandbox.warden"
# Ample for a Python that does nothing.
_PROBE_BYTES = 10**9


class _Warden(PythonChild):
    """It is asked to end, and never killed, since only it can find all that is in its sandbox. It needs no reaper."""

    def _supervise(self) -> None:
        pass

    def kill(self) -> None:
        if hasattr(self, "process") and self.process.returncode is None:
            with suppress(ProcessLookupError):
                os.kill(self.process.pid, signal.SIGTERM)


class Sandbox:
    """One sandbox, with its temporary folder. Close it once the warden has ended."""

    def __init__(self, policy: Policy) -> None:
        self.policy, self._folder = policy, scratch.Folder()
        self.places, self.close = Places(self._folder.path), self._folder.close
        self.places.prepare(policy)

    async def start(self, module: str, *arguments: str) -> PythonChild:
        """Run one of seedswarm's modules here, with pipes for asyncio."""
        return await _Warden.start(_WARDEN, *self._words("-m", module, *arguments), stderr=None)

    def command(self, *arguments: str) -> list[str]:
        """The command that runs Python here, with some arguments. End it with SIGTERM."""
        return [sys.executable, "-P", "-m", _WARDEN, *self._words(*arguments)]

    def _words(self, *arguments: str) -> list[str]:
        return [str(self.places.folder), str(os.getpid()), sys.executable, "-P", *arguments]

    def refusals(self) -> list[Refusal]:
        return refusals.recorded(self.places.refusals)


@cache
def obstacle() -> str:
    """Why this machine cannot confine native code. It is empty if a sandbox has just been tried, and works."""
    if sys.platform != "linux":
        return f"only Linux can confine it, and this is {platform.system().replace('Darwin', 'macOS')}"
    if platform.machine() not in PROCESSORS or sys.maxsize < 1 << 32:
        return "only a 64-bit Python on x86-64 or Arm can confine it"
    from seedswarm.sandbox import landlock

    try:
        has_landlock = landlock.version() >= landlock.LEAST_VERSION
    except OSError:
        has_landlock = False
    if not has_landlock:
        return "confining it takes Linux 5.19 or later with Landlock turned on, which this kernel is not"
    return _try_sandbox()


def _try_sandbox() -> str:
    with closing(Sandbox(grants.policy(_PROBE_BYTES, _PROBE_BYTES))) as sandbox:
        # Only a broker that can read the caller's memory changes a file's mode.
        command = sandbox.command("-c", "import os; os.mkdir('a'); os.chmod('a', 0o700)")
        tried = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    said = tried.stderr.decode(errors="replace").strip().rpartition("\n")[2]
    return (
        f"a sandbox does not work here ({printable(said, 300) or tried.returncode})"
        if tried.returncode
        else ""
    )
