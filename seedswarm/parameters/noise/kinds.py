"""Makes the directions of each kind of noise."""

from __future__ import annotations

from collections.abc import Sequence

from seedswarm.parameters.noise.directions import Coordinate, Directions, Gaussian, Walsh
from seedswarm.parameters.noise.rank_one import RankOne
from seedswarm.parameters.noise.reference import Noise, Tensor

_FLAT: dict[Noise, type[Walsh | Gaussian | Coordinate]] = {
    "walsh": Walsh,
    "gaussian": Gaussian,
    "coordinate": Coordinate,
}


def directions_of(
    noise: Noise, seed: int, count: int, tensors: Sequence[Tensor] = (), threads: int | None = None
) -> Directions:
    return RankOne(seed, tensors, threads) if noise == "rank-one" else _FLAT[noise](seed, count, threads)
