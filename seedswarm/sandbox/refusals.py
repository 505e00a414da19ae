"""What a sandbox has refused, and the option of `join` that would allow it."""

from __future__ import annotations

import json
import re
import shlex
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from seedswarm.core.errors import printable
from seedswarm.util.files import is_environment

# A warden records so many different refusals, and then only a limit that was passed.
MOST_RECORDED = 200
MOST_SHOWN = 3
# Libraries look here as a matter of course, and do without. Such a refusal is suspected only if an error names it.
_OFTEN_PROBED = re.compile(r"/(proc|sys|etc|dev|run)(/|$)|.*/(openssl[^/]*\.cnf$|__pycache__)")


class Action(StrEnum):
    READ = "read"
    WRITE = "write"
    SECRET = "secret"
    NETWORK = "network"
    SOCKET = "socket"
    GPU = "gpu"
    PROCESS = "process"
    MEMORY = "memory"
    DISK = "disk"
    TASKS = "tasks"


# Passing one of these ends the sandbox.
LIMITS = Action.MEMORY, Action.DISK, Action.TASKS
# What the code did, and what would allow it.
_WORDS = {
    Action.READ: ("tried to read {}", "--allow-read {}"),
    Action.WRITE: ("tried to change {}, outside its working folder and TMPDIR", "--unconfined"),
    Action.SECRET: ("tried to open {}, among seedswarm's keys", "--unconfined"),
    Action.NETWORK: ("tried to use the network", "--allow-network"),
    Action.SOCKET: ("tried to use the socket {}", "--unconfined"),
    Action.GPU: ("tried to use a GPU", "SEEDSWARM_DEVICE=cuda in the environment"),
    Action.PROCESS: ("tried to reach another process", "--unconfined"),
    Action.MEMORY: (
        "was ended, since it took over {} of memory",
        "a larger --max-memory, or fewer --workers,",
    ),
    Action.DISK: ("was ended, since it {}", "a larger --max-disk, or more room in TMPDIR,"),
    Action.TASKS: ("was ended, since it started over {} processes and threads", "--unconfined"),
}


class Refusal(NamedTuple):
    action: Action
    subject: str = ""

    def __str__(self) -> str:
        return (
            f"{_WORDS[self.action][0].format(printable(self.subject, 300))} ({self.remedy} would allow that)"
        )

    @property
    def remedy(self) -> str:
        """The option. For a file of some installed software it names all of that, which the code will need next."""
        path = Path(self.subject)
        whole = (folder for folder in path.parents if folder.parent == Path("/opt") or is_environment(folder))
        return _WORDS[self.action][1].format(shlex.quote(printable(str(next(whole, path)), 300)))


class Recorder:
    """The warden's end of the file of refusals."""

    def __init__(self, path: Path) -> None:
        self._path, self._seen = path, set[Refusal]()

    def record(self, action: Action, subject: str = "") -> None:
        refusal = Refusal(action, subject)
        if refusal not in self._seen and (len(self._seen) < MOST_RECORDED or action in LIMITS):
            self._seen.add(refusal)
            try:
                with self._path.open("a", encoding="ascii") as file:
                    file.write(json.dumps(refusal) + "\n")
            except OSError:
                self._seen.discard(refusal)  # The disk is full.


def recorded(path: Path) -> list[Refusal]:
    """A sandbox's refusals, the latest first."""
    lines = path.read_text("ascii").split("\n")[:-1]
    return [Refusal(Action(action), subject) for action, subject in map(json.loads, reversed(lines))]


def suspects(refusals: list[Refusal], error: str) -> list[Refusal]:
    """The refusals that are most likely to be the cause of an error."""
    limits = [each for each in refusals if each.action in LIMITS]
    named = [each for each in refusals if each.subject and each.subject in error]
    unusual = [each for each in refusals if not _OFTEN_PROBED.match(each.subject)]
    by_remedy = {each.remedy: each for each in reversed(limits or named or unusual)}
    return [each for each in refusals if each in by_remedy.values()][:MOST_SHOWN]


def explained(error: str, refusals: list[Refusal]) -> str:
    """An error, with any refusals that may have caused it."""
    return "; ".join(filter(None, [error, in_words(suspects(refusals, error))]))


def in_words(refusals: list[Refusal]) -> str:
    return f"the kit's code is confined, and {', and '.join(map(str, refusals))}" if refusals else ""
