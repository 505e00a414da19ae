"""What `join --kit` checks, says and asks before any of a kit's code runs."""

from __future__ import annotations

import shutil
import sys
from dataclasses import dataclass
from importlib.util import find_spec

from seedswarm.core.conversation import Prepare
from seedswarm.core.errors import UserError, printable
from seedswarm.kits.confinement import Confinement, runs_native_code
from seedswarm.kits.unpack import Kit
from seedswarm.objectives.local import Local
from seedswarm.sandbox.policy import MAX_TASKS
from seedswarm.util import units
from seedswarm_cli.output import terminal

LISTED_FILES = 20

_UNCONFINED = (
    "Because of --unconfined, its code runs with your rights, in no sandbox. It could read or change any of your files "
    "and keys, and use your network. Go on only if you trust whoever sent it that far."
)
_NO_NATIVE_CODE = (
    "It has no native code: only data, or a WebAssembly program. Such a program sees only the kit's files, writes only "
    "to a temporary folder, and has no network."
)


@dataclass(frozen=True)
class Consent:
    kit: Kit
    local: Local
    confinement: Confinement | None
    workers: int

    async def ask(self, is_given: bool, is_downloaded: bool, prepare: Prepare) -> None:
        """Raise UserError unless the kit is the run's, and the volunteer agrees to run it or `is_given` says so."""
        kit, run = self.kit, prepare.proposal
        if is_downloaded and kit.digest not in prepare.kits:
            shutil.rmtree(kit.folder, ignore_errors=True)
            raise UserError(
                "the run has not signed the kit at that URL, so it may have been changed on its way; ask the owner "
                "for the right one, or to name it with `seedswarm serve --kit`"
            )
        kit.check(run, prepare.profile, self.local)
        actions = [f"run the Python class {kit.manifest.objective}"] if kit.manifest.objective else []
        actions += [f"use `{text}` as its {key}" for key, text in kit.manifest.values.items() if text]
        lines = [
            f"The kit matches the run `{run.title}`. This node will",
            *(f"  {printable(action, 5000)}" for action in actions or [f"run the objective {run.use}"]),
            f"Its files are in {kit.folder}:",
            *listed(kit.files()),
            *self._powers(),
            *self._installing(),
        ]
        terminal.say("\n".join(lines))
        if not is_given and not await terminal.confirm("Run this code?"):
            raise UserError("the kit was not run; answer yes, or add --yes, to run it")

    def _powers(self) -> list[str]:
        if not self.confinement:
            return [_UNCONFINED if runs_native_code(self.kit.manifest.use, self.local) else _NO_NATIVE_CODE]
        allowed, (memory, disk) = self.confinement.permissions, self.confinement.limits(self.workers)
        can = [
            "read the kit, this Python and the system's programs and libraries",
            *(f"read {printable(path, 300)}, because of --allow-read" for path in allowed.allow_read or ()),
            f"write up to {units.size(disk)} in a temporary folder, and take {units.size(memory)} of memory",
            f"run {MAX_TASKS:,} processes and threads in each worker",
        ]
        cannot = (
            "read or change your other files, see your environment variables, or reach your other programs"
        )
        if self.confinement.uses_gpu:
            can.append("use your GPU, because of SEEDSWARM_DEVICE")
        if allowed.allow_network:
            can.append("use your network, and services on this machine, because of --allow-network")
        else:
            cannot = f"use the network, {cannot}"
        return [
            "Its code runs in a sandbox. There it can",
            *(f"  {each}" for each in can),
            f"It cannot {cannot}.",
        ]

    def _installing(self) -> list[str]:
        if not (missing := self.kit.missing_modules()):
            return []
        pip = [sys.executable, "-m", "pip", "install"]
        # An environment that uv has made has no pip.
        if not find_spec("pip"):
            pip = ["uv", "pip", "install", "-p", sys.executable]
        return [
            f"It imports {', '.join(missing)}, which you lack. No sandbox covers what you install, so read its "
            f"requirements first. Then: {terminal.command(*pip, '-r', self.kit.requirements)}"
        ]


def code_first(files: list[str]) -> list[str]:
    """A kit's files in the order in which they are shown, so that no amount of data can hide its code."""
    return sorted(files, key=lambda name: not name.endswith((".py", ".wasm")))


def listed(files: list[str]) -> list[str]:
    """The lines that list a kit's files."""
    files = code_first(files)
    rest = [f"and {len(files) - LISTED_FILES:,} more"] if len(files) > LISTED_FILES else []
    return [f"  {printable(name, 200)}" for name in (*files[:LISTED_FILES], *rest)]
