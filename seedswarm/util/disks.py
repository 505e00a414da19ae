"""What differs between file systems: whether one is remote, and how a write is made to survive a power cut."""

from __future__ import annotations

import os
import sys
from contextlib import suppress
from pathlib import Path

from seedswarm.util.tab import IN_TAB

_NETWORK_TYPES = {
    *("nfs", "nfs4", "cifs", "smb3", "smbfs", "afs", "afpfs", "webdav", "9p", "fuse.sshfs"),
    *("lustre", "gpfs", "beegfs", "ceph", "fuse.ceph", "fuse.glusterfs"),
}


def can_share_memory(path: Path) -> bool:
    """Whether processes that map the file at a path would see each other's changes."""
    return not (IN_TAB or is_remote(path))


def is_remote(path: Path) -> bool:
    """Whether a path is on a network file system."""
    path = path.resolve()
    if sys.platform == "win32":
        # A mapped drive resolves to its share.
        return path.drive.startswith("\\\\")
    import psutil  # Replaying a model does without it.

    with suppress(OSError):
        # Of two mounts at one place, such as an automounter's and its share, the later one counts.
        types = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
        return next((types[place] for place in (path, *path.parents) if place in types), "") in _NETWORK_TYPES
    return False


def sync(descriptor: int) -> None:
    """Wait until a file is on the disk itself."""
    os.fsync(descriptor)
    if sys.platform == "darwin":
        import fcntl

        # There, fsync leaves it in the disk's cache. Not every file system can do more.
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)


def sync_folder(folder: Path) -> None:
    """Wait until a folder's list of names is on the disk. Windows and some file systems have no way to."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            sync(descriptor)
        finally:
            os.close(descriptor)
