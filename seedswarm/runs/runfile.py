"""The owner's run file, read and checked."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path, PureWindowsPath
from typing import Any

from pydantic import Field, JsonValue

from seedswarm.core.chain.genesis import Description, Genesis, Name, Proposal, Seed, StartKey
from seedswarm.core.decoders.settings import Settings
from seedswarm.core.errors import UserError, printable
from seedswarm.core.limits import MAX_DESCRIPTION_BYTES
from seedswarm.core.settings import StrictSettings
from seedswarm.core.wire.trust_settings import Trust
from seedswarm.objectives.builtin import traits_of
from seedswarm.objectives.loading import check_use
from seedswarm.objectives.local import Local
from seedswarm.search import strategies
from seedswarm.search.stopping import Stop
from seedswarm.util.toml import parse_toml, read_toml


class _TopLevel(StrictSettings):
    name: Name
    description: str = ""
    seed: Seed = 0
    start: str | None = Field(default=None, min_length=1)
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
    path: Path | None = None
    description: str = ""
    """What the run is for, as one printable line. It is for people, and no part of the chain."""

    @classmethod
    def read(cls, path: Path, name: str | None = None) -> RunFile:
        """Read a run file. One that gives no name takes `name`, or else its own."""
        run = read_toml(path, lambda text: cls.parse(text, path.absolute().parent, name or path.stem))
        return replace(run, path=path.absolute())

    @classmethod
    def parse(cls, text: str, folder: Path = Path(), name: str = "run") -> RunFile:
        """Parse and check a run file's text. Paths in it are relative to `folder`."""
        top = _TopLevel.read({"name": name} | parse_toml(text))
        for table in ("strategy", "stop", "trust"):
            for key in getattr(top, table).keys() & _TopLevel.model_fields:
                raise UserError(f"{table}.{key} is not a known key; move `{key}` above the first [table]")
        keys = dict(top.objective)
        use = check_use(keys.pop("use", None))
        # Only a file's name is part of the run, so that its folder may move.
        start: StartKey | None = ("start_file" if "start" in keys else "start") if top.start else None
        proposal = Proposal(
            name=top.name, seed=top.seed, use=PureWindowsPath(use).name, keys=keys, start=start
        )
        return cls(
            text,
            proposal,
            traits_of(use).with_defaults(strategies.read({"population": "auto"} | top.strategy), keys),
            Stop.read(top.stop or {"converged": True}, "stop"),
            top.timeout,
            top.generation_seconds,
            Trust.read(top.trust, "trust"),
            Local.of_owner(use, keys | ({start: top.start} if start else {}), folder),
            description=_description(top.description),
        )

    @property
    def strategy_keys(self) -> set[str]:
        """The keys that are written in `[strategy]`."""
        return set(parse_toml(self.text).get("strategy", {}))

    def genesis(self, description: Description, proposal: Proposal | None = None) -> Genesis:
        if description.compares and self.stop.loss is not None:
            raise UserError(
                "stop.loss cannot be reached, since this objective only compares; stop on `evaluations`"
            )
        return strategies.create_genesis(proposal or self.proposal, description, self.strategy)


def _description(text: str) -> str:
    line = " ".join(text.split())
    if (size := len(line.encode())) > MAX_DESCRIPTION_BYTES:
        raise UserError(
            f"description takes {size:,} bytes, and the limit is {MAX_DESCRIPTION_BYTES:,}; shorten it"
        )
    return printable(line, MAX_DESCRIPTION_BYTES)
