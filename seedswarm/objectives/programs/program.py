"""Asks another program a question of one line, in a private folder, with a time-out and without a shell."""

from __future__ import annotations

import os
import weakref
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.objectives.programs.conversation import Conversation, Running
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.objectives.programs.output import Answer
from seedswarm.objectives.programs.private_folder import PrivateFolder
from seedswarm.objectives.programs.process import Process, ProgramError
from seedswarm.objectives.programs.wasi.guests import Guests
from seedswarm.objectives.programs.wasi.tab_guests import TabProgram
from seedswarm.util.tab import IN_TAB


class Program:
    """A program that answers a line with a loss. It is started for each question, or else kept running."""

    def __init__(self, model: ModelFiles, keep_running: bool) -> None:
        self._model, self._keep_running = model, keep_running
        self._folder = PrivateFolder(model.copied, model.folders, model.folder)
        self._guests = Guests(model) if model.line.is_wasi else None
        self._conversation: Conversation | None = None

    @property
    def is_portable(self) -> bool:
        """Whether nothing about a machine, apart from its speed, can change the program's answers."""
        return self._guests is not None and self._guests.is_portable

    def ask(self, question: str, timeout: float) -> Answer:
        try:
            return (self._conversation or self._start(self._folder)).ask(question, timeout)
        finally:
            if not (self._conversation and self._conversation.is_waiting):
                self._stop()
                self._folder.clear()

    def try_in(self, folder: PrivateFolder, question: str, timeout: float) -> Answer | None:
        """Ask once in another folder, and leave that as it then is. Returns None for a failure."""
        self._stop()
        try:
            return self._start(folder).ask(question, timeout)
        except ProgramError:
            return None
        finally:
            self._stop()

    def _start(self, folder: PrivateFolder) -> Conversation:
        try:
            path = folder.take()
        except OSError as error:
            raise UserError(
                f"cannot copy the program's files to a temporary folder: {error.strerror}; TMPDIR chooses its place"
            ) from None
        running: Running
        if self._guests:
            running = self._guests.start(folder)
        else:
            running = Process(self._model.words(path), path, _environment(path, folder.temporary))
        self._close = weakref.finalize(self, running.close)
        self._conversation = Conversation(running, path, self._keep_running)
        return self._conversation

    def _stop(self) -> None:
        if self._conversation:
            self._close()
            self._conversation = None


def program_of(model: ModelFiles, keep_running: bool) -> Program | TabProgram:
    """The kind of program that can run here."""
    return TabProgram(model, keep_running) if IN_TAB else Program(model, keep_running)


def _environment(folder: Path, temporary: Path) -> dict[str, str]:
    """This process's environment, with a decimal point in numbers and a private place for temporary files."""
    env = dict(os.environ)
    # LC_ALL would overrule LC_NUMERIC. As LANG, it still holds for all else.
    if everything := env.get("LC_ALL"):
        env = {name: value for name, value in env.items() if not name.startswith("LC_")}
        env["LANG"] = everything
    env |= {"LC_NUMERIC": "C", "PWD": str(folder)}
    return env | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))
