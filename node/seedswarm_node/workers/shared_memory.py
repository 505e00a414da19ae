"""One copy of the parameters, in a file that the node and its workers map."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path

import numpy as np

from seedswarm.core.arrays import Floats


@dataclass(frozen=True)
class Shared:
    """Where the file of parameters is, and the shape of the array in it."""

    path: Path
    shape: tuple[int, int]
    dtype: str

    @classmethod
    def create(cls, path: Path, shape: tuple[int, int], dtype: str) -> Shared:
        """Create the file, writing every byte: on a full disk a sparse file would fail later, and fatally.

        If an earlier one cannot be removed yet, this one gets a number after its name.
        """
        remove(path)
        names = chain([path], (path.with_stem(f"{path.stem}-{number}") for number in count(2)))
        path = next(name for name in names if not name.exists())
        with path.open("wb") as file:
            for _ in range(shape[0]):
                file.write(np.zeros(shape[1], dtype).data)
        return cls(path, shape, dtype)

    def map(self, writable: bool) -> Floats:
        return np.asarray(np.memmap(self.path, self.dtype, "r+" if writable else "r", shape=self.shape))


def remove(path: Path) -> None:
    """Remove the files that `Shared.create` has made for a path. Windows refuses one that is still mapped."""
    for file in path.parent.glob(f"{path.stem}*{path.suffix}"):
        with suppress(OSError):
            file.unlink()
