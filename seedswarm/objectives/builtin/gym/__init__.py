"""`gym`: a policy in a Gymnasium environment."""

from seedswarm.objectives.code import Code
from seedswarm.objectives.local import Local
from seedswarm.objectives.tab_needs import TabNeeds
from seedswarm.objectives.traits import Keys, Traits


class GymTraits(Traits):
    script_keys = ("register",)

    def in_tab(self, keys: Keys, local: Local) -> TabNeeds:
        from seedswarm.objectives.builtin.gym.environments import library_of

        needs = TabNeeds.of_modules("gymnasium", *filter(None, [library_of(str(keys.get("env")))]))
        if "register" in local.values:
            needs |= TabNeeds.of_code(Code.read(local.named("register").path()))
        return needs

    def extra(self, keys: Keys) -> str | None:
        from seedswarm.objectives.builtin.gym.environments import library_of  # Gymnasium is slow to import.

        return "mujoco" if library_of(str(keys.get("env"))) == "mujoco" else None
