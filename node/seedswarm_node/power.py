"""Keeps a volunteer's laptop from working on its battery."""

from __future__ import annotations

import asyncio
import logging
import sys
from collections.abc import Callable, Coroutine
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import psutil

from seedswarm.util.tasks import stop

log = logging.getLogger("seedswarm")

LOOK_SECONDS = 2.0
SUPPLIES = Path("/sys/class/power_supply")

_T = TypeVar("_T")


def on_battery() -> bool:
    """Whether this machine runs on its battery. False where the system cannot tell."""
    with suppress(OSError, RuntimeError):
        if sys.platform == "linux":
            return _on_linux_battery()
        battery = psutil.sensors_battery() if hasattr(psutil, "sensors_battery") else None
        return battery is not None and battery.power_plugged is False
    return False


def _on_linux_battery() -> bool:
    """Ask the kernel, since psutil takes the battery of a mouse or a keyboard for the machine's."""
    own = [supply for supply in SUPPLIES.iterdir() if _read(supply / "scope") != "Device"]
    batteries = [supply for supply in own if _read(supply / "type") == "Battery"]
    plugged = any(_read(supply / "online") not in ("", "0") for supply in own if supply not in batteries)
    return not plugged and any(_read(battery / "status") == "Discharging" for battery in batteries)


def _read(path: Path) -> str:
    """The text of one attribute of a power supply. Each driver offers only some."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""


async def while_plugged_in(start: Callable[[], Coroutine[None, None, _T]]) -> _T:
    """Run some work only while this machine is plugged in.

    It is cancelled when the power goes, which frees its memory too, and started again when the power is back.
    """
    while True:
        if on_battery():
            log.info("pausing until this machine is plugged in; --on-battery works regardless")
            while on_battery():
                await asyncio.sleep(LOOK_SECONDS)
        work = asyncio.create_task(start())
        try:
            while not on_battery():
                if (await asyncio.wait([work], timeout=LOOK_SECONDS))[0]:
                    return work.result()
        finally:
            await stop(work)
