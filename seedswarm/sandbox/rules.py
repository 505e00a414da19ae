"""The system calls that could reach out of a sandbox past Landlock, and what becomes of each.

Any call that is not here acts only on the caller, needs a capability, or is covered by Landlock.
"""

from __future__ import annotations

import errno
import os
import socket
import sys

from seedswarm.sandbox.policy import Policy
from seedswarm.sandbox.seccomp import ALLOW, ASK_BROKER, Case, Rule, fail

assert sys.platform == "linux"

# The bit of O_TMPFILE that is not O_DIRECTORY.
UNNAMED = os.O_TMPFILE & ~os.O_DIRECTORY
_NEW_USER_NAMESPACE = 0x10000000
_SET_DUMPABLE = 4
# Of `fcntl`: F_SETOWN and F_SETOWN_EX aim signals, F_SETLEASE holds up others' `open`, and F_NOTIFY watches a folder.
_PRYING_CONTROLS = 8, 15, 1024, 1026
# An `ioctl`'s second byte says whose it is. Those of file systems can change a file that is open only for reading.
_TERMINALS_AND_PIPES = b"T"
# NVIDIA's unified memory and its driver, AMD's compute driver, and the graphics drivers.
_GPUS = b"\0FKd"
_SOCKET_TYPE = 0xF

_REFUSED = {
    # Other processes.
    errno.EPERM: """ptrace process_vm_readv process_vm_writev process_madvise process_mrelease kcmp pidfd_getfd
        perf_event_open
    """
    # What all of a user's processes share: System V's memory, semaphores and queues, and the kernel's keys and log.
    """shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink
        add_key request_key keyctl syslog
    """
    # Files, without opening them by their path.
    """inotify_add_watch fanotify_init name_to_handle_at open_by_handle_at
    """
    # Large parts of the kernel that no simulator needs. With `seccomp`, code could become its own broker.
    "bpf userfaultfd unshare setns seccomp",
    # A filter cannot see what these do. Libraries then use the older calls.
    errno.ENOSYS: "io_uring_setup clone3 openat2 pidfd_send_signal utime utimes futimesat",
    # As on a file system that has neither. `fallocate` could fill a disk between two measurements.
    errno.EOPNOTSUPP: """setxattr lsetxattr fsetxattr removexattr lremovexattr fremovexattr
        getxattr lgetxattr listxattr llistxattr fallocate""",
}
_BROKERED = """connect listen tkill tgkill rt_sigqueueinfo rt_tgsigqueueinfo pidfd_open setpriority ioprio_set
    chmod fchmod fchmodat chown fchown lchown fchownat utimensat truncate link linkat unlink unlinkat"""
# Their first argument names a process, and 0 is the caller or its group.
_BROKERED_FOR_OTHERS = "kill prlimit64 sched_setaffinity sched_setscheduler sched_setparam sched_setattr"
_BROKERED_IF_WATCHED = "execve mkdir mkdirat"


def rules_for(policy: Policy) -> dict[str, Rule]:
    rules = {name: Rule(fail(error)) for error, names in _REFUSED.items() for name in names.split()}
    rules |= dict.fromkeys(_BROKERED.split(), Rule(ASK_BROKER))
    rules |= dict.fromkeys(_BROKERED_FOR_OTHERS.split(), Rule(ASK_BROKER, [Case(0, 0, ALLOW)]))
    if policy.watched:
        rules |= dict.fromkeys(_BROKERED_IF_WATCHED.split(), Rule(ASK_BROKER))
    forbidden, controls = fail(errno.EPERM), _TERMINALS_AND_PIPES + (_GPUS if policy.gpu else b"")
    return rules | {
        "open": _opening(1, policy.watched),
        "openat": _opening(2, policy.watched),
        "socket": _making_sockets(policy.network),
        "socketpair": _making_sockets(network=False),
        "clone": Rule(ALLOW, [Case(0, _NEW_USER_NAMESPACE, forbidden, _NEW_USER_NAMESPACE)]),
        # The warden could no longer measure such a process.
        "prctl": Rule(ALLOW, [Case(0, _SET_DUMPABLE, forbidden)]),
        "fcntl": Rule(ALLOW, [Case(1, control, forbidden) for control in _PRYING_CONTROLS]),
        "ioctl": Rule(fail(errno.ENOTTY), [Case(1, owner << 8, ALLOW, 0xFF00) for owner in controls]),
    }


def _opening(flags: int, watched: bool) -> Rule:
    forbidden = fail(errno.EACCES)
    cases = [
        # Landlock takes the first for reading, though it empties the file; and the second for no access at all.
        Case(flags, os.O_RDONLY | os.O_TRUNC, forbidden, os.O_ACCMODE | os.O_TRUNC),
        Case(flags, os.O_WRONLY | os.O_RDWR, forbidden, os.O_WRONLY | os.O_RDWR),
        # The C library opens shared memory, semaphores and `tmpfile` with these.
        *(Case(flags, flag, ASK_BROKER, flag) for flag in (os.O_NOFOLLOW, os.O_EXCL, UNNAMED)),
    ]
    return Rule(ASK_BROKER if watched else ALLOW, cases)


def _making_sockets(network: bool) -> Rule:
    """A Unix socket for datagrams is refused, since it could send to any other without `connect`."""
    families = (socket.AF_INET, socket.AF_INET6) if network else ()
    cases = [
        *(Case(0, family, ALLOW) for family in families),
        *(Case(1, kind, ASK_BROKER, _SOCKET_TYPE) for kind in (socket.SOCK_DGRAM, socket.SOCK_RAW)),
        Case(0, socket.AF_UNIX, ALLOW),
    ]
    return Rule(ASK_BROKER, cases)
