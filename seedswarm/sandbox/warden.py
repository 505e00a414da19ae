"""The trusted process above a sandbox. It starts the code confined, holds it to its limits, and ends all of it.

Its arguments are the sandbox's folder, its parent's id and a command. The command gets its standard input and output.
SIGTERM ends the sandbox, as does the end of the command or of the parent.
"""

from __future__ import annotations

import os
import resource
import signal
import socket
import struct
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from seedswarm.core.errors import without_controls
from seedswarm.sandbox import family, landlock, seccomp
from seedswarm.sandbox.broker import Broker
from seedswarm.sandbox.family import Family
from seedswarm.sandbox.policy import MAX_TASKS, Places, Policy
from seedswarm.sandbox.refusals import Action, Recorder
from seedswarm.sandbox.rules import rules_for
from seedswarm.sandbox.syscalls import call
from seedswarm.util import units
from seedswarm.util.disk_quota import DiskQuota

assert sys.platform == "linux"

# The time between two measurements. It grows, up to the second figure, until they take only their share of a core.
MEASURING_SECONDS, LONGEST_MEASURING_SECONDS = 0.1, 1.0
MEASURING_SHARE = 0.004
# What the code prints is passed on up to this much, since a log lies outside the disk's quota.
MAX_PRINTED_BYTES = 10**7
MAX_LINE_BYTES = 2000
_CUT = b"\nthe rest of what the kit prints is left out\n"
# The exit status of a sandbox that was ended, as a shell gives it for SIGKILL.
KILLED = 137

_SIGNAL_AT_PARENTS_END, _ADOPT_ORPHANS, _NO_NEW_PRIVILEGES = 1, 36, 38
_CAPABILITIES_VERSION = 0x20080522
# CAP_DAC_READ_SEARCH, with which root can still load a Python from a user's home. Landlock limits it as any reading.
_KEPT_BY_ROOT = 1 << 2
_AWAITED = {signal.SIGCHLD, signal.SIGTERM}


def main() -> NoReturn:
    folder, parent, *command = sys.argv[1:]
    policy = (places := Places(Path(folder))).policy()
    _drop_privileges()
    call("prctl", _ADOPT_ORPHANS, 1, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
    (printed, printing), (here, there) = os.pipe(), socket.socketpair()
    if not (child := os.fork()):
        try:
            _become_confined(policy, places, printing, there, command)
        except OSError as error:
            print(f"the sandbox could not be set up: {error}", file=sys.stderr, flush=True)
        finally:
            os._exit(1)
    os.close(printing)
    there.close()
    members, recorder, status = Family(), Recorder(places.refusals), KILLED
    printer = _start(lambda: _pass_on(printed), is_vital=False)
    try:
        for listener in socket.recv_fds(here, 1, 1)[1]:
            _start(lambda: Broker(policy, places, members, recorder).serve(listener))  # noqa: B023
        _start(lambda: _limit_processes(policy, members, recorder))
        _start(lambda: _limit_disk(policy, places, members, recorder))
        status = _wait_for(child, int(parent))
    finally:
        members.kill()
        printer.join(LONGEST_MEASURING_SECONDS)
        os._exit(status)


def _drop_privileges() -> None:
    call("prctl", _NO_NEW_PRIVILEGES, 1, 0, 0, 0)
    for kept in (_KEPT_BY_ROOT, 0) if os.getuid() == 0 else (0,):
        # A container's root may lack even that one.
        with suppress(PermissionError):
            call(
                "capset",
                struct.pack("Ii", _CAPABILITIES_VERSION, 0),
                struct.pack("6I", kept, kept, 0, 0, 0, 0),
            )
            return
    raise PermissionError("capabilities cannot be dropped")


def _become_confined(
    policy: Policy, places: Places, printing: int, warden: socket.socket, command: list[str]
) -> None:
    """Confine this process, and replace it with the command. It keeps no terminal, from which it could read keys."""
    os.dup2(printing, 2)
    os.setsid()
    call("prctl", _SIGNAL_AT_PARENTS_END, signal.SIGKILL, 0, 0, 0)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _AWAITED)
    # When the machine runs out of memory, the kernel ends this code first.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_bytes(b"1000")
    _set_limits()
    os.chdir(private := str(places.private))
    landlock.restrict(policy, private)
    socket.send_fds(warden, [b"."], [seccomp.install(rules_for(policy))])
    homes = dict.fromkeys(("HOME", "TMPDIR", "NUMBA_CACHE_DIR"), private)
    os.execve(command[0], command, policy.environment | homes)


def _set_limits() -> None:
    running = int(Path("/proc/loadavg").read_bytes().split()[3].partition(b"/")[2])
    limits = {
        # The kernel counts all of a user's tasks against this, so it only stops a flood between two measurements.
        resource.RLIMIT_NPROC: running + 4 * MAX_TASKS,
        # A size of 1 also stops a dump that would go to a program.
        resource.RLIMIT_CORE: 1,
        # A user who works with sound may be allowed a priority at which the code could starve its warden.
        resource.RLIMIT_RTPRIO: 0,
        resource.RLIMIT_NICE: 0,
    }
    for kind, limit in limits.items():
        with suppress(ValueError):  # It is lower already.
            resource.setrlimit(kind, (limit, limit))


def _start(work: Callable[[], None], is_vital: bool = True) -> threading.Thread:
    """Start a thread. If a vital one ends, for whatever cause, so does the sandbox."""

    def run() -> None:
        try:
            work()
        finally:
            if is_vital:
                os.kill(os.getpid(), signal.SIGTERM)

    (thread := threading.Thread(target=run, daemon=True)).start()
    return thread


def _wait_for(child: int, parent: int) -> int:
    """Wait until the sandbox is to end, and return the exit status. Meanwhile bury the orphans that have ended."""
    call("prctl", _SIGNAL_AT_PARENTS_END, signal.SIGTERM, 0, 0, 0)
    while os.getppid() == parent and signal.sigwait(_AWAITED) == signal.SIGCHLD:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] == child:
                code = os.waitstatus_to_exitcode(ended[1])
                return code if code >= 0 else 128 - code
    return KILLED


def _limit_processes(policy: Policy, members: Family, recorder: Recorder) -> None:
    """Return once the code has too many processes, or too much memory."""
    while True:
        began, pids = time.thread_time(), members.members()
        if len(pids) > MAX_TASKS or family.tasks_of(pids) > MAX_TASKS:
            return recorder.record(Action.TASKS, f"{MAX_TASKS:,}")
        if family.takes_more_memory(pids, policy.memory_bytes):
            return recorder.record(Action.MEMORY, units.size(policy.memory_bytes))
        _rest(began)


def _limit_disk(policy: Policy, places: Places, members: Family, recorder: Recorder) -> None:
    """Return once the code has written too much."""
    quota = DiskQuota(places.folder, policy.disk_bytes)
    while True:
        began = time.thread_time()
        if breach := quota.breach(family.unlisted_files(members.members())):
            return recorder.record(Action.DISK, breach)
        _rest(began)


def _rest(began: float) -> None:
    wanted = (time.thread_time() - began) / MEASURING_SHARE
    time.sleep(min(max(MEASURING_SECONDS, wanted), LONGEST_MEASURING_SECONDS))


def _pass_on(printed: int) -> None:
    """Copy what the code prints to standard error, without anything that could steer a terminal."""
    left = MAX_PRINTED_BYTES
    with os.fdopen(printed, "rb") as pipe:
        while line := pipe.readline(MAX_LINE_BYTES):
            if left > 0:
                left -= len(line)
                with suppress(OSError):
                    os.write(
                        2, without_controls(line.decode(errors="replace")).encode() if left > 0 else _CUT
                    )


if __name__ == "__main__":
    main()
