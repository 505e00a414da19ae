"""Lengths of time and rates, as people type them."""

from __future__ import annotations

import re

from seedswarm.errors import UserError


def seconds(text: str) -> float:
    return _read(text, {"s": 1, "m": 60, "h": 3600, "d": 86400}, "a length of time, such as 90m, 12h or 7d")


def rate(text: str) -> float:
    """In bytes a second."""
    units = {"kB/s": 1e3, "KB/s": 1e3, "MB/s": 1e6, "kbit/s": 1e3 / 8, "Mbit/s": 1e6 / 8}
    return _read(text, units, "a rate, such as 100kB/s, 2MB/s or 5Mbit/s")


def _read(text: str, units: dict[str, float], wanted: str) -> float:
    match = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?(\S+)", text)
    if not match or match[2] not in units or not float(match[1]):
        raise UserError(f"{text!r:.40} is not {wanted}")
    return float(match[1]) * units[match[2]]
