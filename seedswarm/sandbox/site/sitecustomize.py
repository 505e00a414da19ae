"""Lets a confined Python keep the bytecode that it compiles, in its private folder.

It may not write beside a library's source. Where an installer has compiled nothing, as uv does by default, a program
would otherwise compile NumPy afresh for each evaluation. Python runs this file as it starts, since it is on PYTHONPATH.
"""

import os
import sys

# It is importlib's SourceFileLoader, which would take a millisecond to import.
_Loader = sys.modules["_frozen_importlib_external"].SourceFileLoader
_PRIVATE = os.environ.get("HOME", "")
_read, _write = _Loader.get_data, _Loader.set_data


def _kept(path: str) -> str:
    return path if path.startswith(_PRIVATE) else f"{_PRIVATE}/.bytecode{path}"


def _get_data(loader: object, path: str) -> bytes:
    try:
        return _read(loader, path)
    except FileNotFoundError:
        if not str(path).endswith(".pyc"):
            raise
    return _read(loader, _kept(path))


def _set_data(loader: object, path: str, data: bytes, *, _mode: int = 0o666) -> None:
    _write(loader, _kept(path), data, _mode=_mode)


_Loader.get_data, _Loader.set_data = _get_data, _set_data
