"""The path from the end of a chain to a candidate that was evaluated, but never stepped to."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, get_args

import numpy as np

from seedswarm.core.arithmetic.backend import directions_of
from seedswarm.core.arithmetic.noise import NOISES, Noise
from seedswarm.core.arithmetic.noise.directions import Tensor
from seedswarm.core.arithmetic.parameters import Parameters
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_COORDINATE, MAX_PARAMETERS
from seedswarm.core.rounds.round import Round

_HEADER, _PROBE = struct.Struct("<HH"), struct.Struct("<BIId")
_NOISES: tuple[Noise, ...] = get_args(Noise)


class Probe(NamedTuple):
    noise: Noise
    basis: int
    direction: int
    length: float


@dataclass(frozen=True)
class CandidatePath:
    """A placement's coordinates, if there are any, and then probes, each from where the last one led."""

    coordinates: tuple[float, ...] = ()
    probes: tuple[Probe, ...] = ()

    @classmethod
    def to(cls, round: Round, unit: int, coordinates: Floats | None, row: int, noise: Noise) -> CandidatePath:
        """The way to one candidate of a unit. `coordinates` is what the decoder's `locate` gives for the unit."""
        if coordinates is not None:
            return cls(tuple(coordinates[row].tolist()))
        direction, length = (each[row].item() for each in round.probes(unit))
        return cls(probes=(Probe(noise, round.basis, direction, length),) if length else ())

    def __bool__(self) -> bool:
        return bool(self.coordinates or self.probes)

    def then(self, probe: Probe) -> CandidatePath:
        return replace(self, probes=(*self.probes, probe))

    def position(self, parameters: Parameters, seed: int) -> Floats:
        """Where it leads from some parameters, which stay as they are."""
        position = parameters.position.copy()
        if self.coordinates:
            parameters.place(position[None], np.array([self.coordinates]))
        for probe in self.probes:
            position = probed(position, seed, probe, parameters.tensors)
        return position

    def pack(self) -> bytes:
        probes = b"".join(_PROBE.pack(_NOISES.index(noise), *rest) for noise, *rest in self.probes)
        header = _HEADER.pack(len(self.coordinates), len(self.probes))
        return header + np.array(self.coordinates, "<f8").tobytes() + probes

    @classmethod
    def unpack(cls, data: bytes) -> tuple[CandidatePath, bytes]:
        """The path with which `data` begins, and the rest. Raises ValueError."""
        try:
            count, probes = _HEADER.unpack_from(data)
            coordinates = struct.unpack_from(f"<{count}d", data, _HEADER.size)
            start = _HEADER.size + 8 * count
            rows = [_PROBE.unpack_from(data, start + place * _PROBE.size) for place in range(probes)]
            found = cls(coordinates, tuple(Probe(_NOISES[noise], *rest) for noise, *rest in rows))
        except (struct.error, IndexError):
            raise ValueError("its candidate path is cut short, or names an unknown noise") from None
        numbers = *coordinates, *(probe.length for probe in found.probes)
        if not all(math.fabs(number) <= MAX_COORDINATE for number in numbers) or any(
            probe.direction >= MAX_PARAMETERS for probe in found.probes
        ):
            raise ValueError("its candidate path is out of range")
        return found, data[start + probes * _PROBE.size :]


def probed(position: Floats, seed: int, probe: Probe, tensors: Sequence[Tensor] = ()) -> Floats:
    if NOISES[probe.noise].uses_layout and not tensors:
        raise UserError(
            f"the model is damaged: its candidate path has {probe.noise} noise, and its genesis no layout"
        )
    out = np.empty_like(position)[None]
    write = directions_of(probe.noise, seed, len(position), tensors).writer(position, probe.basis)
    write(out, np.array([probe.direction], np.int64), np.array([probe.length], position.dtype))
    return out[0]
