"""Interprets a genesis, a `.seeds` file or a stored round of an earlier format. None is ever rewritten."""

from __future__ import annotations

import json
import struct
from contextlib import suppress
from typing import Any

from seedswarm.core.limits import MAX_STEP_BYTES


def upgraded_genesis(data: bytes) -> tuple[bytes, int]:
    """A genesis as today's format would say it, and the least room that its pages leave for a step.

    Format 1 left out keys while they had their first meaning. A fork could keep longer steps with
    `inherited_step_bytes`.
    """
    # What is malformed goes on as it is, for the parser to say why.
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        fields = json.loads(data)
        step_bytes = fields.pop("inherited_step_bytes", 0)
        if fields["format"] == 1 and type(step_bytes) is int and 0 <= step_bytes <= MAX_STEP_BYTES:
            fields = {"start": None, "amended": False} | fields | {"format": 2}
            fields["description"] = {"geometry": None, "layout": None} | fields["description"]
            if fields["strategy"]["use"] in ("gradient", "subspace"):
                fields["strategy"].setdefault("elite", 1.0)
            return json.dumps(fields).encode(), step_bytes
    return data, 0


def upgraded_round(values: list[Any]) -> list[Any]:
    """A stored round, with stencils in place of the one vector that a round of `cma` used to have.

    Its basis was 1 for the mean, as a base is, and 2 for the best point, which is base 0. A point added its length
    times the vector. Probe 0 added nothing, the next ones sigma times each entry in turn, and the rest took that away.
    """
    basis, sigma, first, width = values[4:8]
    points, vector = values[13:15]
    if not vector or isinstance(vector[0], list):
        return values
    offsets = [[length * entry for entry in vector] for _, length in points]
    for probe in () if points else range(first, first + width):
        offsets.append(offset := [0.0] * len(vector))
        if probe:
            axis = (probe - 1) % len(vector)
            offset[axis] = (sigma if probe <= len(vector) else -sigma) * vector[axis]
    stencils = [[int(basis == 1), offset, [], 0, 1] for offset in offsets]
    return [*values[:6], 0, *values[7:14], stencils, *values[15:]]


def upgraded_seeds(version: int, rest: bytes) -> bytes:
    """What follows the genesis in a `.seeds` file, with the empty sections that its format lacked."""
    no_earlier_stages, no_candidate_path = struct.pack("<II2s", 0, 2, b"{}"), bytes(4)
    return {1: no_earlier_stages + no_candidate_path, 2: no_earlier_stages}.get(version, b"") + rest
