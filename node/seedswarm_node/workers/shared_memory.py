"""One copy of the parameters, in a file that the node and its workers map."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seedswarm.util.arrays import Floats


@dataclass(frozen=True)
class Shared:
    """Where the file of parameters is, and the shape of the array in it."""

    path: Path
    shape: tuple[int, int]
    dtype: str

    def create(self) -> None:
        """Create the file, writing every byte: on a full disk a sparse file would fail later, and fatally."""
        self.path.unlink(missing_ok=True)
        with self.path.open("wb") as file:
            for _ in range(self.shape[0]):
                file.write(np.zeros(self.shape[1], self.dtype).data)

    def map(self, writable: bool) -> Floats:
        return np.asarray(np.memmap(self.path, self.dtype, "r+" if writable else "r", shape=self.shape))
