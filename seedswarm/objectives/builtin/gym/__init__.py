"""`gym`: a policy in a Gymnasium environment."""

from collections.abc import Mapping

from seedswarm.objectives.traits import Keys, Traits


class GymTraits(Traits):
    def runs_code(self, values: Mapping[str, str]) -> bool:
        return "register" in values

    def extra(self, keys: Keys) -> str | None:
        from seedswarm.objectives.builtin.gym.environments import needs_mujoco  # Gymnasium is slow to import.

        return "mujoco" if needs_mujoco(str(keys.get("env"))) else None
