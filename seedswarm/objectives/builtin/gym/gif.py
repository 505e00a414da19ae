"""Records an episode as an animated GIF."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable
from typing import Any, BinaryIO

import gymnasium
import numpy as np
from PIL import Image

from seedswarm.core.errors import UserError, describe, printable
from seedswarm.util import extras

# Viewers slow down a GIF that is much faster than this.
MAX_FRAMES_A_SECOND = 30
# Every frame is held until the file is written.
MAX_FRAMES = 600
MAX_SIDE_PIXELS = 640


def record(env: gymnasium.Env[Any, Any], steps: Iterable[object], file: BinaryIO) -> None:
    """Write a GIF, drawing frames as `steps` moves the environment on. It plays in the environment's own time."""
    # pygame would otherwise look for a display and a sound card, and complain where there is none.
    for driver in ("SDL_VIDEODRIVER", "SDL_AUDIODRIVER"):
        os.environ.setdefault(driver, "dummy")
    rate = env.metadata.get("render_fps") or MAX_FRAMES_A_SECOND
    stride = math.ceil(rate / MAX_FRAMES_A_SECOND)
    frames: list[Image.Image] = []
    try:
        for step, _ in enumerate(steps):
            if step % stride == 0:
                frames.append(_frame(env))
            if len(frames) > MAX_FRAMES:
                frames, stride = frames[::2], 2 * stride
        if step % stride:
            frames.append(_frame(env))
    except gymnasium.error.DependencyNotInstalled as error:
        raise extras.missing("a GIF", "gif") from error
    except Exception as error:
        fault = f"the episode could not be drawn ({printable(describe(error), 300)})"
        if hasattr(env.unwrapped, "mujoco_renderer"):
            fault += "; without a display, set MUJOCO_GL to egl or osmesa"
        raise UserError(fault) from error
    milliseconds = 1000 * stride / rate
    frames[0].save(file, "GIF", save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)


def _frame(env: gymnasium.Env[Any, Any]) -> Image.Image:
    image = Image.fromarray(np.asarray(env.render(), np.uint8))
    image.thumbnail((MAX_SIDE_PIXELS, MAX_SIDE_PIXELS))
    return image.quantize(method=Image.Quantize.FASTOCTREE)
