"""What an objective says of itself beyond the methods that the manual lists, mostly without being built."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Contents, Description
from seedswarm.core.decoders.settings import Settings
from seedswarm.objectives.local import Local
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.objectives.ranges import Ranges
from seedswarm.objectives.residuals import LeastSquares, count_by_trying
from seedswarm.objectives.tab_needs import TabNeeds

Keys = Mapping[str, Any]


@dataclass(frozen=True)
class Downloads:
    """Files that were fetched for an objective, and the environment in which it finds them without a network."""

    paths: list[Path] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Traits:
    """The answers for a user's own objective. A built-in one overrides those that differ.

    A coordinator asks for them, so they must not import the objective's libraries.
    """

    factory: str = ""
    """The objective's class, as `module:Name` within `builtin`."""
    waits: bool = False
    """Whether its key `wait` only makes each evaluation sleep, so that a simulation may skip that."""

    has_weights: ClassVar[bool] = False
    """Whether its parameters are a network's weights, which nobody reads one by one."""
    code_keys: ClassVar[tuple[str, ...]] = ()
    """The local keys that may name Python code, as `file.py:name`."""
    script_keys: ClassVar[tuple[str, ...]] = ()
    """The local keys that name a Python file to run."""

    def with_defaults(self, strategy: Settings, keys: Keys) -> Settings:
        """A run file's strategy, with the defaults that suit this objective."""
        return strategy

    def extra(self, keys: Keys) -> str | None:
        """The extra of seedswarm that a node must install."""
        return None

    def in_tab(self, keys: Keys, local: Local) -> TabNeeds:
        """What it needs in a browser, besides NumPy."""
        return TabNeeds()

    def runs_code(self, values: Mapping[str, str]) -> bool:
        """Whether these values of local keys would have it run native code, and not just read data or WebAssembly."""
        return any(key in values for key in self.code_keys + self.script_keys)

    def download(self, local: Local) -> Downloads:
        """Fetch what the objective would otherwise fetch for itself. None of the run's code may run."""
        return Downloads()

    def ranges(self, keys: Keys) -> Ranges | None:
        """The named ranges in which the parameters are places, if they are."""
        return None

    def rescales_inputs(self, old: Contents, new: Contents) -> bool:
        """Whether the new stage, left to itself, would scale and perhaps order the same weights' inputs otherwise."""
        return False

    def model_files(self, run: Description, local: Local) -> ModelFiles | None:
        """A program's files as `local` names them. None if they cannot be listed, which building will explain."""
        return None

    def preflight(self, objective: Any, start: Floats, known: Mapping[str, str]) -> None:
        """Raise UserError if the built objective could give wrong losses. `known` digests have passed before."""

    def count_residuals(self, objective: Any, space: Space) -> int:
        """How many residuals the built objective gives in place of a loss, if it does. This evaluates it."""
        if not isinstance(objective, LeastSquares):
            return 0
        return count_by_trying(lambda params: len(objective.residuals(params, 0)), space)

    def fingerprints(self, objective: Any) -> dict[str, dict[str, str]]:
        """For each digest of code that the built objective gives, a fingerprint of each file."""
        return {}
