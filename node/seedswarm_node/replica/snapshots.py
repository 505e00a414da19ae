"""The snapshot file: a node's parameters at one generation, as an .npz archive."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import blocks
from seedswarm.util.files import replacing

VERSION = 1

Arrays = Mapping[str, NDArray[Any]]


def save(path: Path, generation: int, head: bytes, arrays: Arrays) -> None:
    marks = {"place": np.array([VERSION, generation]), "head": np.frombuffer(head, np.uint8)}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in {**marks, **arrays}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                _write(array, member)


def place(path: Path) -> tuple[int, bytes]:
    """Read a snapshot's generation and head."""
    with np.load(path) as saved:
        version, generation = saved["place"].tolist()
        if version != VERSION:
            raise ValueError(f"the snapshot has format {version}")
        return generation, saved["head"].tobytes()


def load_into(arrays: Arrays, path: Path) -> None:
    """Read a snapshot into existing arrays. After an exception they may be partly overwritten."""
    with zipfile.ZipFile(path) as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy") as member:
                _read_into(array, member)


def _write(array: NDArray[Any], member: IO[bytes]) -> None:
    """Write an array as `np.savez` would, but without its buffers of tens of megabytes."""
    np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
    member.write(array.reshape(-1).view(np.uint8).data)


def _read_into(array: NDArray[Any], member: IO[bytes]) -> None:
    """Read an array in blocks, where `np.load` would make a second copy. The last read checks the CRC."""
    np.lib.format.read_magic(member)
    if np.lib.format.read_array_header_1_0(member) != (array.shape, False, array.dtype):
        raise ValueError("the snapshot is of other parameters")
    flat = array.reshape(-1)
    for block in blocks(len(flat)):
        flat[block] = np.frombuffer(member.read(flat[block].nbytes), flat.dtype, len(flat[block]))
    if member.read(1):
        raise ValueError("an array ends before its file does, so its CRC went unchecked")
