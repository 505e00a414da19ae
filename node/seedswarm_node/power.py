"""Keeps a volunteer's laptop from working on its battery."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Coroutine
from typing import TypeVar

import psutil

from seedswarm.util.tasks import stop

log = logging.getLogger("seedswarm")

LOOK_SECONDS = 2.0

_T = TypeVar("_T")


def on_battery() -> bool:
    """Whether this machine runs on its battery. False where the system cannot tell."""
    battery = psutil.sensors_battery() if hasattr(psutil, "sensors_battery") else None
    return battery is not None and battery.power_plugged is False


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
