"""What the tests of confinement share."""

import os
import shlex
import sys
from pathlib import Path

import pytest

from seedswarm.sandbox.confined import obstacle
from support import ROOT

# Nobody has this id.
ORDINARY_USER = 54321
# On Linux a sandbox that does not work is a failure, and no reason to skip.
needs_sandbox = pytest.mark.skipif(sys.platform != "linux" or "5.19" in obstacle(), reason="needs Landlock")
# The option without which a kit's native code does not run on this machine, if there is one.
AS_NEEDED = ("--unconfined",) if obstacle() else ()


def as_ordinary_user():
    """The words before a command that root runs as another user.

    Python may lie in a folder that is closed to others, such as /root. The command gets its own view of the mounts, in
    which only the way to Python is open.
    """
    steps = []
    for place in {Path(sys.base_prefix).resolve(), ROOT.resolve()}:
        if closed := [folder for folder in place.parents if not folder.stat().st_mode & 0o001]:
            top, place = shlex.quote(str(closed[-1])), shlex.quote(str(place))
            steps += [
                f"exec 9< {place}; mount -t tmpfs -o mode=755 none {top}; mkdir -p {place}",
                f"mount --no-canonicalize --bind /proc/self/fd/9 {place}; exec 9<&-",
            ]
    become = f"exec setpriv --reuid {ORDINARY_USER} --regid {ORDINARY_USER} --clear-groups"
    return "unshare", "--mount", "sh", "-ec", "; ".join([*steps, f'{become} "$@"']), "sh"


def hand_over(folder):
    for path in (folder, *folder.rglob("*")):
        os.chown(path, ORDINARY_USER, ORDINARY_USER, follow_symlinks=False)


def anchor_with_kit(shell, *options, **start):
    """Serve run.toml without an anchor, and join as that with run.kit. Returns the two commands."""
    server = shell.serve("--no-anchor")
    return server, shell.join(
        shell.invites(server)[1], "node", "--kit", "run.kit", "--yes", *options, **start
    )
