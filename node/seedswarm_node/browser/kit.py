"""Unpacks the kit in a tab. The node and each worker have a file system of their own, and use the same paths."""

from __future__ import annotations

from pathlib import Path

from seedswarm.kits.unpack import Kit

_HOME = Path("/kits")


def unpack(data: bytes) -> Kit:
    _HOME.mkdir()
    (archive := _HOME / "run.kit").write_bytes(data)
    try:
        return Kit.unpack(archive, _HOME)
    finally:
        archive.unlink()
