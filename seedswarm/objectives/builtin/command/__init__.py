"""`command`: any program as the objective."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders.settings import Settings
from seedswarm.core.errors import UserError
from seedswarm.objectives.local import Local
from seedswarm.objectives.programs.command_line import CommandLine, is_wasi
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.objectives.ranges import Ranges
from seedswarm.objectives.tab_needs import TabNeeds
from seedswarm.objectives.traits import Keys, Traits

# The search covers whole ranges, in which a probe must be wide enough to reach an integer's next value.
_DEFAULTS = {"sigma": 0.2, "learning_rate": 0.05, "momentum": 0.5}


class CommandTraits(Traits):
    def with_defaults(self, strategy: Settings, keys: Keys) -> Settings:
        return strategy if strategy.compares else strategy.with_defaults(_DEFAULTS)

    def runs_code(self, values: Mapping[str, str]) -> bool:
        return "program" in values and not is_wasi(values["program"])

    def in_tab(self, keys: Keys, local: Local) -> TabNeeds:
        return TabNeeds() if is_wasi(local.values.get("program", "")) else TabNeeds.lacks("native programs")

    def ranges(self, keys: Keys) -> Ranges:
        return Ranges(keys["parameters"])

    def model_files(self, run: Description, local: Local) -> ModelFiles | None:
        named = {key: local.named(key) for key in run.local if key in local.values}
        with suppress(UserError):
            if "program" in named:
                return ModelFiles(CommandLine.read(named["program"]), named.get("files"), named.get("source"))
        return None

    def preflight(self, objective: Any, start: Floats, known: Mapping[str, str]) -> None:
        objective.preflight(start, known)

    def count_residuals(self, objective: Any, space: Space) -> int:
        return objective.count_residuals(space)

    def fingerprints(self, objective: Any) -> dict[str, dict[str, str]]:
        return objective.fingerprints()
