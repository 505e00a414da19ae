"""Runs `seedswarm` commands as a user would, for the benchmarks and the tests. All is on loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

import psutil

from seedswarm.children import reaper
from seedswarm.core.errors import UserError
from seedswarm_coordinator import status


def free_address(host: str = "127.0.0.1") -> str:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with closing(socket.create_server((host, 0), family=family)) as listener:
        return f"{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"


def wait_for(condition: Callable[[], Any], seconds: float = 120) -> Any:
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"still waiting after {seconds} s")
        time.sleep(0.05)
    return result


def is_reaper(process: psutil.Process) -> bool:
    return reaper.__file__ in process.cmdline()


class Command:
    """A running command. Its output goes to files, so that it never blocks."""

    def __init__(self, words: list[str], folder: Path, log: Path, env: Mapping[str, str]) -> None:
        self._out, self._err = log.with_suffix(".out"), log.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                words,
                cwd=folder,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    @property
    def out(self) -> str:
        return self._out.read_text(encoding="utf-8")

    @property
    def err(self) -> str:
        return self._err.read_text(encoding="utf-8")

    def wait(self, seconds: float = 180) -> int:
        return self.process.wait(seconds)

    def succeed(self, seconds: float = 180) -> str:
        if code := self.wait(seconds):
            raise RuntimeError(f"exit status {code}:\n{self.err}")
        return self.out

    def descendants(self) -> list[psutil.Process]:
        return psutil.Process(self.process.pid).children(recursive=True)

    def workers(self) -> list[psutil.Process]:
        """Its descendants without their reapers, each before its own children."""
        return [process for process in self.descendants() if not is_reaper(process)]

    def signal_all(self, number: int) -> None:
        """As a terminal does. The group is this command's own."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, number)

    def kill(self) -> None:
        self.process.kill()
        self.process.wait()


class Shell:
    """A folder to run commands in. The run file is run.toml and the run's folder is `run`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.address = free_address()
        # The user's own folder, as each system finds it.
        homes = dict.fromkeys(("XDG_DATA_HOME", "WIN_PD_OVERRIDE_LOCAL_APPDATA"), str(folder / "home"))
        self.env = {**os.environ, **homes}
        self._commands: list[Command] = []

    @classmethod
    @contextmanager
    def temporary(cls) -> Iterator[Self]:
        """A shell in a new folder, which is removed afterwards."""
        with tempfile.TemporaryDirectory() as folder, cls(Path(folder)) as shell:
            yield shell

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for command in self._commands:
            if command.process.poll() is None:
                reaper.kill(command.process.pid)
                command.process.wait()

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(text, encoding="utf-8")

    def start(
        self, *words: object, prefix: tuple[str, ...] = (), python: str = sys.executable, **env: str
    ) -> Command:
        log = self.folder / f"log-{len(self._commands)}"
        self._commands.append(
            Command(
                [*prefix, python, "-m", "seedswarm_cli", *map(str, words)], self.folder, log, self.env | env
            )
        )
        return self._commands[-1]

    def run(self, *words: object) -> str:
        return self.start(*words).succeed()

    def json(self, *words: object) -> Any:
        return json.loads(self.run(*words, "--json"))

    def serve(self, *words: object, **env: str) -> Command:
        page = () if "--page" in words else ("--no-page",)
        return self.start("serve", "run.toml", "--dir", "run", "--listen", self.address, *page, *words, **env)

    def invites(self, server: Command) -> list[str]:
        """As `serve` prints them: the volunteers', then any anchor's."""
        wait_for(lambda: "ssw1" in server.out or server.process.poll() is not None)
        if not (found := [word for word in server.out.split() if word.startswith("ssw1")]):
            raise RuntimeError(server.err)
        return found

    def join(self, invite: str, name: str, *words: object, **env: Any) -> Command:
        return self.start("join", invite, "--dir", name, "--name", name, "--workers", 1, *words, **env)

    def status(self, folder: str = "run") -> dict[str, Any]:
        try:
            return status.read(self.folder / folder)
        except UserError:
            return {"generation": 0, "nodes": []}

    def node(self, name: str) -> dict[str, Any]:
        return next((node for node in self.status()["nodes"] if node["name"] == name), {})

    def wait_generations(self, count: int) -> None:
        goal = self.status()["generation"] + count
        wait_for(lambda: self.status()["generation"] >= goal)
