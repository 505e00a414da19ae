"""`causal_lm`: a Hugging Face language model, tuned on completions or on a reward."""

from seedswarm.core.decoders import read_settings
from seedswarm.core.decoders.settings import Settings
from seedswarm.objectives.builtin.causal_lm.hub import download
from seedswarm.objectives.local import Local
from seedswarm.objectives.tab_needs import TabNeeds
from seedswarm.objectives.traits import Downloads, Keys, Traits

# A probe must be wide enough to change a greedy completion, and a few prompts say too little to adapt the sizes by.
_REWARD_DEFAULTS = {"noise": "rank-one", "optimizer": "sgd", "adapt": False, "parent_samples": 1}
# These are shares of each tensor's scale.
_REWARD_SIZES = {"sigma": 0.07, "learning_rate": 0.01}


class CausalLMTraits(Traits):
    has_weights = True
    code_keys = ("reward",)

    def with_defaults(self, strategy: Settings, keys: Keys) -> Settings:
        if "reward" not in keys or strategy.use not in ("auto", "gradient"):
            return strategy
        given = strategy.model_dump(exclude_unset=True)
        strategy = read_settings(_REWARD_DEFAULTS | given | {"use": "gradient"})
        return strategy.with_defaults(_REWARD_SIZES) if strategy.noise_type.uses_layout else strategy

    def in_tab(self, keys: Keys, local: Local) -> TabNeeds:
        return TabNeeds.of_modules("torch", "transformers")

    def download(self, local: Local) -> Downloads:
        is_named = "model" in local.values and not local.named("model").path().is_dir()
        return download(local.values["model"]) if is_named else Downloads()

    def extra(self, keys: Keys) -> str:
        return "lm"
