"""The owner's run file: reading it, and telling what an edit changed."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import Field, JsonValue

from seedswarm.chain.genesis import Description, Genesis, Name, Proposal, Seed
from seedswarm.errors import UserError
from seedswarm.objectives.loading import check_use
from seedswarm.objectives.local import Local
from seedswarm.search import strategies
from seedswarm.search.stopping import Stop
from seedswarm.search.strategies.settings import Settings
from seedswarm.trust.policy import Trust
from seedswarm.util.settings import StrictSettings, parse_toml, read_toml

# `command` searches whole ranges, in which a probe must be wide enough to reach an integer's next value.
_COMMAND_DEFAULTS = {"sigma": 0.2, "learning_rate": 0.05, "momentum": 0.5}


class _TopLevel(StrictSettings):
    name: Name
    seed: Seed = 0
    timeout: float | None = Field(default=None, gt=0, le=1e6)
    generation_seconds: float | None = Field(default=None, gt=0, le=1e6)
    objective: dict[str, JsonValue]
    trust: dict[str, Any] = {}
    strategy: dict[str, Any] = {}
    stop: dict[str, Any] = {}


@dataclass(frozen=True)
class RunFile:
    """A run file, parsed and checked."""

    text: str
    proposal: Proposal
    strategy: Settings
    stop: Stop
    timeout: float | None
    """Seconds that one evaluation may take."""
    generation_seconds: float | None
    """The length of a generation that `population = "auto"` aims for."""
    trust: Trust
    local: Local

    @classmethod
    def read(cls, path: Path) -> RunFile:
        return read_toml(path, lambda text: cls.parse(text, path.absolute().parent, path.stem))

    @classmethod
    def parse(cls, text: str, folder: Path = Path(), name: str = "run") -> RunFile:
        """Parse and check a run file's text. Paths in it are relative to `folder`."""
        top = _TopLevel.read({"name": name} | parse_toml(text))
        keys = dict(top.objective)
        use = check_use(keys.pop("use", None))
        # Only a file's name is part of the run, so that its folder may move.
        proposal = Proposal(name=top.name, seed=top.seed, use=PureWindowsPath(use).name, keys=keys)
        return cls(
            text,
            proposal,
            _strategy(use, top.strategy),
            Stop.read(top.stop, "stop"),
            top.timeout,
            top.generation_seconds,
            Trust.read(top.trust, "trust"),
            Local.of_owner(use, keys, folder),
        )

    @property
    def names_strategy(self) -> bool:
        """Whether the owner has chosen one, by its name or by a key that only some have."""
        table = parse_toml(self.text).get("strategy", {})
        return "use" in table or strategies.read({**table, "use": "auto"}).use != "auto"

    def genesis(self, description: Description) -> Genesis:
        if description.compares and self.stop.loss is not None:
            raise UserError(
                "stop.loss cannot be reached, since this objective only compares; stop on `evaluations`"
            )
        return strategies.create_genesis(self.proposal, description, self.strategy_for(description))

    def strategy_for(self, description: Description) -> Settings:
        """The strategy. Without a name it is `gradient`, for nodes of release 0.1.0, unless there is no loss."""
        if description.compares and not self.names_strategy:
            return strategies.read({**parse_toml(self.text).get("strategy", {}), "use": "auto"}).chosen(
                description
            )
        return self.strategy

    def edits(self, before: RunFile, description: Description) -> dict[str, str]:
        """Describe what changed, by key. `[stop]` does not count, nor a local path, whose content nodes check."""
        old, new = before._settings(description), self._settings(description)
        return {
            key: f"{key} was {_shown(old.get(key))} and is now {_shown(new.get(key))}"
            for key in new | old
            if old.get(key) != new.get(key)
        }

    def check_continues(self, before: RunFile, description: Description) -> None:
        for edit in self.edits(before, description).values():
            raise UserError(
                f"{edit}; only [stop] may change in a run that has begun. "
                "Undo the edit, or go on in another folder with `seedswarm fork`"
            )

    def _settings(self, description: Description) -> dict[str, object]:
        keys = {key: "a path" if key in description.local else v for key, v in self.proposal.keys.items()}
        tables = {
            "objective": {"use": self.proposal.use} | keys,
            # What was written comes first: one edit can change several defaults.
            "strategy": dict.fromkeys(sorted(self.strategy.model_fields_set, key=lambda key: key != "use"))
            | self.strategy_for(description).resolved(description).model_dump(),
            "trust": self.trust.model_dump(),
        }
        top = {
            "name": self.proposal.name,
            "seed": self.proposal.seed,
            "timeout": self.timeout,
            "generation_seconds": self.generation_seconds,
        }
        return top | {
            f"{name}.{key}": value for name, table in tables.items() for key, value in table.items()
        }


def _strategy(objective: str, table: dict[str, Any]) -> Settings:
    settings = strategies.read(table)
    return (
        settings.with_defaults(_COMMAND_DEFAULTS)
        if objective == "command" and not settings.compares
        else settings
    )


def _shown(value: object) -> str:
    return "not set" if value is None else f"{value!r:.80}"
