"""Calls one function in a sandbox, for a command that needs a kit's code outside a node's workers.

The function leaves its results as files in its working folder. They are a stranger's, like all that it prints.
"""

from __future__ import annotations

import os
import pickle
import shutil
import stat
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO

from seedswarm.core.errors import UserError, printable, without_controls
from seedswarm.sandbox.confined import Sandbox
from seedswarm.sandbox.policy import Policy
from seedswarm.sandbox.refusals import Action, Refusal, explained, in_words, suspects
from seedswarm.util.disk_quota import DiskQuota

# Of what a job prints as its result, this much is read.
MAX_PRINTED_BYTES = 1 << 20
MAX_CAUSE_BYTES = 1500
# An exported folder is at most so deep.
MAX_DEPTH = 16
_PRINTED, _CAUSE, _WORK = "printed", "cause", "work"


@dataclass(frozen=True)
class Job:
    """A job that has ended. Nothing of it still runs, so its files cannot change."""

    folder: Path
    error: str
    refusals: list[Refusal]

    def succeed(self) -> Job:
        if self.error:
            raise UserError(explained(self.error, self.refusals))
        return self

    def ignored_refusals(self) -> str:
        """A warning for a job that has worked, if it has done without something."""
        refused = in_words(suspects(self.refusals, ""))
        return refused and f"{refused}. It went on all the same, so its results may be wrong"

    def printed(self) -> str:
        """Its standard output."""
        return without_controls(_text(self.folder / _PRINTED))

    def open(self, name: str) -> BinaryIO:
        return _plain(_plain(self.folder / _WORK, stat.S_ISDIR) / name).open("rb")

    def copy_folder(self, name: str, target: Path) -> None:
        _copy(_plain(self.folder / _WORK, stat.S_ISDIR) / name, target, MAX_DEPTH)


@contextmanager
def running(policy: Policy, function: Callable[..., object], *arguments: object) -> Iterator[Job]:
    """Call a module's function in a sandbox, and yield the job once it has ended. Its files go with the block."""
    with closing(Sandbox(replace(policy, watched=True))) as sandbox:
        command, quota = sandbox.command("-m", __name__), DiskQuota(sandbox.places.folder, policy.disk_bytes)
        with subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0
        ) as warden:
            try:
                warden.communicate(pickle.dumps((function, arguments)))
            finally:
                warden.terminate()
                warden.wait()
        folder, error = sandbox.places.private, ""
        if warden.returncode:
            error = printable(_text(folder / _CAUSE), MAX_CAUSE_BYTES)
            error = error or f"the kit's code crashed (exit status {warden.returncode})"
        refusals = sandbox.refusals()
        # A huge file with holes is made in an instant, and would fill the disk as it is copied out.
        if not error and (breach := quota.breach()):
            error, refusals = "its results are not used", [Refusal(Action.DISK, breach)]
        yield Job(folder, error, refusals)


def _plain(path: Path, is_kind: Callable[[int], bool] = stat.S_ISREG) -> Path:
    """A path, if it is of the wanted kind. A link could lead this process to any of the volunteer's files."""
    with suppress(OSError):
        if is_kind(path.lstat().st_mode):
            return path
    raise UserError(f"the kit's code did not write {printable(path.name, 100)} as a plain file or folder")


def _text(path: Path) -> str:
    with suppress(UserError, OSError), _plain(path).open("rb") as file:
        return file.read(MAX_PRINTED_BYTES).decode(errors="replace")
    return ""


def _copy(folder: Path, target: Path, depth: int) -> None:
    for child in _plain(folder, stat.S_ISDIR).iterdir():
        if depth and stat.S_ISDIR(child.lstat().st_mode):
            (target / child.name).mkdir()
            _copy(child, target / child.name, depth - 1)
        else:
            shutil.copyfile(_plain(child), target / child.name)


def main() -> None:
    function, arguments = pickle.load(sys.stdin.buffer)
    home = Path.cwd()
    (home / _WORK).mkdir()
    os.chdir(_WORK)
    os.dup2(2, 1)
    with (home / _PRINTED).open("w", encoding="utf-8", errors="backslashreplace") as sys.stdout:
        try:
            function(*arguments)
        except (UserError, OSError) as error:
            (home / _CAUSE).write_text(str(error), "utf-8", "replace")
    sys.stderr.flush()
    # Threads that the objective has left would hold an ordinary exit up.
    os._exit((home / _CAUSE).exists())


if __name__ == "__main__":
    main()
