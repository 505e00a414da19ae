"""The kinds of noise. A new one is a class of `Directions`, and its name in `Noise` and `NOISES`."""

from typing import Literal

from seedswarm.core.arithmetic.noise.directions import Coordinate, Directions, Gaussian, Walsh
from seedswarm.core.arithmetic.noise.rank_one import RankOne

# A `.seeds` file names a noise by its place here, so add new ones at the end.
Noise = Literal["walsh", "gaussian", "coordinate", "rank-one"]
NOISES: dict[Noise, type[Directions]] = {
    "walsh": Walsh,
    "gaussian": Gaussian,
    "coordinate": Coordinate,
    "rank-one": RankOne,
}
