"""`gym`: a policy in a Gymnasium environment."""

import logging
from collections.abc import Mapping
from typing import Any

from seedswarm.core.arrays import Floats
from seedswarm.objectives.code import Code
from seedswarm.objectives.local import Local
from seedswarm.objectives.tab_needs import TabNeeds
from seedswarm.objectives.traits import Keys, Traits

log = logging.getLogger("seedswarm")


class GymTraits(Traits):
    has_weights = True
    script_keys = ("register",)

    def in_tab(self, keys: Keys, local: Local) -> TabNeeds:
        from seedswarm.objectives.builtin.gym.environments import library_of

        needs = TabNeeds.of_modules("gymnasium", *filter(None, [library_of(str(keys.get("env")))]))
        if "register" in local.values:
            needs |= TabNeeds.of_code(Code.read(local.named("register").path()))
        return needs

    def preflight(self, objective: Any, start: Floats, known: Mapping[str, str]) -> None:
        if not known and objective.ignores_seed():
            log.warning(
                "the environment ignores its seed: two episodes with the same seed and actions differ. Candidates "
                "then meet different luck, so learning is slow, and no node's answers can be checked. Call "
                "`super().reset(seed=seed)`, and draw from `self.np_random`"
            )

    def extra(self, keys: Keys) -> str | None:
        from seedswarm.objectives.builtin.gym.environments import library_of  # Gymnasium is slow to import.

        return "mujoco" if library_of(str(keys.get("env"))) == "mujoco" else None
