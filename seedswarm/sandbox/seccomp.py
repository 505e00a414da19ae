"""Compiles rules about system calls into a seccomp filter, and installs it."""

from __future__ import annotations

import ctypes
import errno
import platform
import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from seedswarm.sandbox.syscalls import FIRST_UNKNOWN, PROCESSORS, call, numbers

# What a filter may decide, beside `fail`.
ALLOW, ASK_BROKER = 0x7FFF0000, 0x7FC00000

_SET_FILTER = 1
# A listener for the broker; and a call that the broker has taken up is not interrupted, so is never made twice.
_NEW_LISTENER, _WAIT_KILLABLE = 1 << 3, 1 << 5
# Without this, kernels before 5.16 slow every filtered process against attacks on it, which it need not fear.
_ALLOW_SPECULATION = 1 << 2
# Instructions of classic BPF, and the places in what it examines.
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _PROCESSOR, _ARGUMENTS = 0, 4, 16


def fail(error: int) -> int:
    return 0x00050000 | error


class Case(NamedTuple):
    """A verdict on the calls in which the `mask`ed bits of one argument's lower half have a value."""

    argument: int
    value: int
    verdict: int
    mask: int = 0xFFFFFFFF


class Rule(NamedTuple):
    """The first of its `cases` that fits decides a call, and otherwise its `verdict`."""

    verdict: int
    cases: Sequence[Case] = ()


def install(rules: Mapping[str, Rule]) -> int:
    """Filter this thread and its children, for good. Returns the descriptor on which a broker hears their calls."""
    code = _compiled(rules)
    held = ctypes.create_string_buffer(b"".join(code))
    program = struct.pack("HP", len(code), ctypes.addressof(held))
    return call("seccomp", _SET_FILTER, _NEW_LISTENER | _WAIT_KILLABLE | _ALLOW_SPECULATION, program)


def _compiled(rules: Mapping[str, Rule]) -> list[bytes]:
    unknown = _instruction(_RETURN, fail(errno.ENOSYS))
    # A 32-bit call has another number, by which it would pass every rule.
    code = [
        _instruction(_LOAD, _PROCESSOR),
        _instruction(_IF_EQUAL, PROCESSORS[platform.machine()], skip_if_so=1),
        unknown,
        _instruction(_LOAD, _NUMBER),
        _instruction(_IF_AT_LEAST, FIRST_UNKNOWN, skip_if_not=1),
        unknown,
    ]
    for name in sorted(rules.keys() & numbers().keys()):
        block = [instruction for case in rules[name].cases for instruction in _test(case)]
        block.append(_instruction(_RETURN, rules[name].verdict))
        code += [_instruction(_IF_EQUAL, numbers()[name], skip_if_not=len(block)), *block]
    return [*code, _instruction(_RETURN, ALLOW)]


def _test(case: Case) -> list[bytes]:
    return [
        _instruction(_LOAD, _ARGUMENTS + 8 * case.argument),
        _instruction(_AND, case.mask),
        _instruction(_IF_EQUAL, case.value, skip_if_not=1),
        _instruction(_RETURN, case.verdict),
    ]


def _instruction(operation: int, operand: int, skip_if_so: int = 0, skip_if_not: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_so, skip_if_not, operand)
