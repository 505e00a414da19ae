"""Each strategy's search. A new one is a file here, and a line in `SEARCHES`. Its decoder is in `core/decoders`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from seedswarm.core.chain.genesis import Description, Genesis, Proposal
from seedswarm.core.decoders import DECODERS, read_settings
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.settings import FunctionTraits, Settings
from seedswarm.core.errors import UserError
from seedswarm.search.strategies import auto, gradient, snake, spsa, subspace, vote
from seedswarm.search.strategies.cma.search import CmaSearch
from seedswarm.search.strategies.search import Search

SEARCHES: dict[str, type[Search[Any, Any]]] = {
    "cma": CmaSearch,
    "gradient": gradient.GradientSearch,
    "vote": vote.VoteSearch,
    "subspace": subspace.SubspaceSearch,
    "snake": snake.SnakeSearch,
    "spsa": spsa.SpsaSearch,
}


def read(table: Mapping[str, object]) -> Settings:
    """Check a run file's `[strategy]` table, in which `use` may be `auto`."""
    use = table.get("use", "auto")
    if use != "auto":
        return read_settings(table)
    if table.keys() <= auto.KEYS:
        return auto.AutoSettings.read({**table, "use": use}, "strategy")
    for key in table:
        owners = [name for name, (settings, _) in DECODERS.items() if key in settings.model_fields]
        if owners and "gradient" not in owners:
            raise UserError(f"strategy.{key} is a key of {' and '.join(owners)}, so name the strategy too")
    return read_settings({**table, "use": "gradient"})


def for_function(settings: Settings, description: Description, function: FunctionTraits) -> Settings:
    """Add the defaults that suit a function which is called in this process."""
    chosen = settings.chosen(description)
    return chosen.with_defaults(chosen.function_defaults(function, chosen.model_dump(exclude_unset=True)))


def create_genesis(proposal: Proposal, description: Description, settings: Settings) -> Genesis:
    settings = settings.resolved(description)
    geometry = description.geometry if settings.uses_geometry else None
    layout = description.layout if settings.noise_type.uses_layout else None
    scaling = description.scaling
    if scaling and not (scaling.renewed or proposal.amended):
        scaling = None
    kept = description.model_copy(update={"geometry": geometry, "layout": layout, "scaling": scaling})
    return Genesis.create(proposal, kept, settings.model_dump())


def create_search(decoder: Decoder[Any], first: int, tuned: Mapping[str, object] | None) -> Search[Any, Any]:
    """The search of a stage that begins at generation `first`. `tuned` settings keep the decoder's essentials."""
    if tuned:
        decoder.settings = read(tuned).resolved(decoder.description)
    search = SEARCHES[decoder.settings.use](decoder.settings, decoder, decoder.seed)
    search.first = first
    return search
