"""Limits which files a process and its children can open, with Linux's Landlock."""

from __future__ import annotations

import os
import stat
import struct
import sys
from enum import IntFlag

from seedswarm.sandbox.policy import Policy
from seedswarm.sandbox.syscalls import call

assert sys.platform == "linux"

# That of Linux 5.19. Before it, no file could move from one folder to another.
LEAST_VERSION = 2
_ASK_VERSION = _PATH_BENEATH = 1
# From this version on, Landlock too keeps signals and abstract sockets inside. The filter does so on any version.
_SCOPING_VERSION, _ALL_SCOPES = 6, 0b11


class Right(IntFlag):
    EXECUTE = 1 << 0
    WRITE_FILE = 1 << 1
    READ_FILE = 1 << 2
    READ_DIR = 1 << 3
    MAKE_CHAR = 1 << 6
    MAKE_BLOCK = 1 << 11
    # With these: removing, making every kind of file, and moving one. The filter sees to truncation, on any version.
    ALL = (1 << 14) - 1


_OF_FILES = Right.EXECUTE | Right.WRITE_FILE | Right.READ_FILE


def version() -> int:
    """The version of Landlock that the kernel offers. Raises OSError if it has none."""
    return call("landlock_create_ruleset", None, 0, _ASK_VERSION)


def restrict(policy: Policy, private: str) -> None:
    """Confine this thread, for good."""
    scopes = _ALL_SCOPES if version() >= _SCOPING_VERSION else 0
    attributes = struct.pack("QQQ", Right.ALL, 0, scopes)
    ruleset = call("landlock_create_ruleset", attributes, len(attributes), 0)
    grants = (
        (policy.readable, Right.EXECUTE | Right.READ_FILE | Right.READ_DIR),
        (policy.listable, Right.READ_DIR),
        (policy.devices, Right.READ_FILE | Right.WRITE_FILE),
        ([private], Right.ALL & ~(Right.MAKE_CHAR | Right.MAKE_BLOCK)),
    )
    for paths, rights in grants:
        for path in paths:
            _grant(ruleset, path, rights)
    call("landlock_restrict_self", ruleset, 0)
    os.close(ruleset)


def _grant(ruleset: int, path: str, rights: Right) -> None:
    try:
        place = os.open(path, os.O_PATH)
    except (FileNotFoundError, PermissionError):
        return
    if not stat.S_ISDIR(os.fstat(place).st_mode):
        rights &= _OF_FILES
    call("landlock_add_rule", ruleset, _PATH_BENEATH, struct.pack("=Qi", rights, place), 0)
    os.close(place)
