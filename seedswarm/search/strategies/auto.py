"""`auto`: chooses a strategy from the problem's size, noise, gradient and bounds. The genesis holds what it chose."""

from __future__ import annotations

from collections.abc import Mapping

from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders.cma.settings import CmaSettings
from seedswarm.core.decoders.gradient import GradientSettings
from seedswarm.core.decoders.settings import Samples, Settings
from seedswarm.core.decoders.spsa import SpsaSettings

# Under noise, a covariance of more parameters than this takes longer to learn than it saves.
MOST_NOISY_PARAMETERS = 128
# Any other key of `gradient` chooses that strategy.
KEYS = {"use", "population", "samples", "unit", "parent_samples"}


class AutoSettings(Settings):
    samples: Samples = 1

    def with_defaults(self, defaults: Mapping[str, object]) -> Settings:
        return self

    def chosen(self, description: Description) -> Settings:
        geometry, given = description.geometry, self.model_dump(exclude_unset=True)
        if description.compares:
            return SpsaSettings.read(given | {"use": "spsa"}, "strategy")
        has_gradient = "gradient" in description.offers
        can_rank = self.population == "auto" or self.population in CmaSettings.populations
        has_choices = bool(geometry and geometry.unordered)
        noise_rules_out_cma = not has_choices and (has_gradient or description.count > MOST_NOISY_PARAMETERS)
        # Only a problem that is small enough for `cma` has a geometry.
        if geometry and can_rank and not (geometry.noisy and noise_rules_out_cma):
            return CmaSettings.read(given | {"use": "cma"}, "strategy")
        probes = {"probes": "backprop"} if has_gradient else {}
        return GradientSettings.read(given | probes | {"use": "gradient"}, "strategy")

    def resolved(self, description: Description) -> Settings:
        return self.chosen(description).resolved(description)
