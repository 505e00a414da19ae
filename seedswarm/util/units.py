"""Counts, sizes, times and rates, as people type and read them."""

from __future__ import annotations

import re

from seedswarm.core.errors import UserError


def seconds(text: str) -> float:
    return _read(text, {"s": 1, "m": 60, "h": 3600, "d": 86400}, "a length of time, such as 90m, 12h or 7d")


def rate(text: str) -> float:
    """Parse a rate, such as `2MB/s`, into bytes a second."""
    units = {"kB/s": 1e3, "KB/s": 1e3, "MB/s": 1e6, "kbit/s": 1e3 / 8, "Mbit/s": 1e6 / 8}
    return _read(text, units, "a rate, such as 100kB/s, 2MB/s or 5Mbit/s")


def byte_count(text: str) -> int:
    """Parse a size, such as `4GB`."""
    return max(1, int(_read(text, {"MB": 1e6, "GB": 1e9, "TB": 1e12}, "a size, such as 500MB or 4GB")))


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'s' * (count != 1)}"


def size(count: float) -> str:
    for unit in ("B", "kB", "MB"):
        if count < 1000:
            return f"{count:.0f} B" if unit == "B" else f"{count:.1f} {unit}"
        count /= 1000
    return f"{count:.1f} GB"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def _read(text: str, units: dict[str, float], wanted: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(\S+)", text)
    if not match or match[2] not in units or not float(match[1]):
        raise UserError(f"{text!r:.40} is not {wanted}")
    return float(match[1]) * units[match[2]]
