"""The owner's run file: reading it, and telling what an edit changed."""

from __future__ import annotations

import tomllib
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import Field, JsonValue

from seedswarm import strategies
from seedswarm.chain import Description, Genesis, Name, Proposal, Seed, Table
from seedswarm.errors import UserError
from seedswarm.limits import MAX_GENERATIONS, MAX_RUN_FILE_BYTES
from seedswarm.objectives.loading import Local, check_use
from seedswarm.strategies.base import Settings


class Stop(Table):
    """The run ends at the first of these that it reaches. With none, it goes on until it is interrupted."""

    generations: int | None = Field(default=None, ge=0, le=MAX_GENERATIONS)
    loss: float | None = None
    evaluations: int | None = Field(default=None, ge=0)
    minutes: float | None = Field(default=None, ge=0)

    def spent(self, generation: int, evaluations: int, seconds: float) -> str | None:
        """Why no further generation may start, if so."""
        if self.generations is not None and generation >= self.generations:
            return f"reached {self.generations:,} generations"
        if self.evaluations is not None and evaluations >= self.evaluations:
            return f"reached {self.evaluations:,} evaluations"
        if self.minutes is not None and seconds >= 60 * self.minutes:
            return f"reached {self.minutes:g} minutes"
        return None

    def met(self, loss: float) -> str | None:
        return f"reached a loss of {self.loss:g}" if self.loss is not None and loss <= self.loss else None


class _Top(Table):
    name: Name
    seed: Seed = 0
    timeout: float | None = Field(default=None, gt=0, le=1e6)
    objective: dict[str, JsonValue]
    strategy: dict[str, Any] = {}
    stop: dict[str, Any] = {}


@dataclass(frozen=True)
class RunFile:
    text: str
    proposal: Proposal
    strategy: Settings
    stop: Stop
    timeout: float | None
    """Seconds that one evaluation may take."""
    local: Local

    @classmethod
    def read(cls, path: Path) -> RunFile:
        try:
            with path.open(encoding="utf-8-sig") as file:
                text = file.read(MAX_RUN_FILE_BYTES + 1)
            if len(text) > MAX_RUN_FILE_BYTES:
                raise UserError(f"it is larger than a run file's limit of {MAX_RUN_FILE_BYTES:,} bytes")
            return cls.parse(text, path.absolute().parent, path.stem)
        except OSError as error:
            raise UserError(f"cannot read {path}: {error.strerror}") from None
        except UnicodeDecodeError:
            raise UserError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except UserError as error:
            raise UserError(f"{path}: {error}") from None

    @classmethod
    def parse(cls, text: str, folder: Path = Path(), name: str = "run") -> RunFile:
        """Paths in the text are relative to `folder`."""
        try:
            top = _Top.read({"name": name} | tomllib.loads(text))
        except tomllib.TOMLDecodeError as error:
            raise UserError(f"not valid TOML: {error}") from None
        keys = dict(top.objective)
        use = check_use(keys.pop("use", None))
        # Only a file's name is part of the run, so that its folder may move.
        proposal = Proposal(name=top.name, seed=top.seed, use=PureWindowsPath(use).name, keys=keys)
        local = Local.of_owner(use, keys, folder)
        return cls(
            text, proposal, strategies.read(top.strategy), Stop.read(top.stop, "stop"), top.timeout, local
        )

    def genesis(self, description: Description) -> Genesis:
        return Genesis.create(self.proposal, description, self.strategy.resolved(description).model_dump())

    def check_continues(self, before: RunFile, description: Description) -> None:
        """Refuse any edit but one to `[stop]` or to a local path, whose content the nodes check."""
        old, new = before._settings(description), self._settings(description)
        for key in old | new:
            if old.get(key) != new.get(key):
                was, now = (
                    repr(side[key]) if side.get(key) is not None else "not set" for side in (old, new)
                )
                raise UserError(
                    f"{key} was {was} and is now {now}; only [stop] may change in a run that has begun. "
                    "Undo the edit, or start a new run with another --dir"
                )

    def _settings(self, description: Description) -> dict[str, object]:
        keys = {key: "a path" if key in description.local else v for key, v in self.proposal.keys.items()}
        tables = {
            "objective": {"use": self.proposal.use} | keys,
            # What was written comes first: one edit can change several defaults.
            "strategy": dict.fromkeys(sorted(self.strategy.model_fields_set, key=lambda key: key != "use"))
            | self.strategy.resolved(description).model_dump(),
        }
        top = {"name": self.proposal.name, "seed": self.proposal.seed, "timeout": self.timeout}
        return top | {
            f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()
        }
