"""`classify` and `regress`: a small network, fitted to labelled data."""

from seedswarm.core.chain.genesis import Contents
from seedswarm.objectives.compare import DATA
from seedswarm.objectives.data.datasets import DIGITS_FILE
from seedswarm.objectives.local import Local
from seedswarm.objectives.tab_needs import TabNeeds
from seedswarm.objectives.traits import Keys, Traits


class SupervisedTraits(Traits):
    has_weights = True

    def extra(self, keys: Keys) -> str | None:
        return "digits" if "dataset" in keys else "tables" if "target" in keys else None

    def in_tab(self, keys: Keys, local: Local) -> TabNeeds:
        if "target" in keys:
            return TabNeeds.lacks("pandas (data in .npz does without)")
        return TabNeeds(sent=frozenset([f"sklearn/{DIGITS_FILE}"] if "dataset" in keys else []))

    def rescales_inputs(self, old: Contents, new: Contents) -> bool:
        return (
            old.use == new.use
            and old.keys.get("hidden") == new.keys.get("hidden")
            and old.description.digests[DATA] != new.description.digests[DATA]
        )
