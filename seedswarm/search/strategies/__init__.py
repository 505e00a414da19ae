"""The strategies. A new one is one file here, with its settings, decoder and search, and one line in `STRATEGIES`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from seedswarm.chain.genesis import Description, Genesis, Proposal
from seedswarm.errors import UserError
from seedswarm.search.strategies import auto, gradient, snake, spsa, subspace, vote
from seedswarm.search.strategies.cma.decoder import CmaDecoder
from seedswarm.search.strategies.cma.search import CmaSearch
from seedswarm.search.strategies.cma.settings import CmaSettings
from seedswarm.search.strategies.decoder import Decoder
from seedswarm.search.strategies.search import Search
from seedswarm.search.strategies.settings import FunctionTraits, Settings


class Strategy(NamedTuple):
    """The three classes that make up a strategy."""

    settings: type[Settings]
    decoder: type[Decoder[Any]]
    search: type[Search[Any, Any]]


STRATEGIES = {
    "cma": Strategy(CmaSettings, CmaDecoder, CmaSearch),
    "gradient": Strategy(gradient.GradientSettings, gradient.GradientDecoder, gradient.GradientSearch),
    "vote": Strategy(vote.VoteSettings, vote.VoteDecoder, vote.VoteSearch),
    "subspace": Strategy(subspace.SubspaceSettings, subspace.SubspaceDecoder, subspace.SubspaceSearch),
    "snake": Strategy(snake.SnakeSettings, snake.SnakeDecoder, snake.SnakeSearch),
    "spsa": Strategy(spsa.SpsaSettings, spsa.SpsaDecoder, spsa.SpsaSearch),
}


def read(table: Mapping[str, object]) -> Settings:
    """Check a `[strategy]` table."""
    use = table.get("use", "auto")
    if use == "auto" and table.keys() <= auto.KEYS:
        return auto.AutoSettings.read({**table, "use": use}, "strategy")
    use = "gradient" if use == "auto" else use
    if not isinstance(use, str) or use not in STRATEGIES:
        raise UserError(f"strategy.use = {use!r:.60} is not a strategy; choose auto, {', '.join(STRATEGIES)}")
    return STRATEGIES[use].settings.read({**table, "use": use}, "strategy")


def for_function(settings: Settings, description: Description, function: FunctionTraits) -> Settings:
    """Add the defaults that suit a function which is called in this process."""
    chosen = settings.chosen(description)
    return chosen.with_defaults(chosen.function_defaults(function, chosen.model_dump(exclude_unset=True)))


def create_genesis(proposal: Proposal, description: Description, settings: Settings) -> Genesis:
    settings = settings.resolved(description)
    kept = description.keeping(geometry=settings.uses_geometry, layout=settings.noise == "rank-one")
    return Genesis.create(proposal, kept, settings.model_dump())


def create_decoder(genesis: Genesis) -> Decoder[Any]:
    """A run's decoder, before its first step."""
    contents = genesis.contents
    settings = read(contents.strategy).resolved(contents.description)
    decoder = STRATEGIES[settings.use].decoder(settings, contents.description, contents.seed)
    decoder.max_step_bytes = max(decoder.max_step_bytes, contents.inherited_step_bytes)
    if layout := contents.description.layout:
        decoder.rule = replace(decoder.rule, tensors=layout.tensors())
    return decoder


def create_search(decoder: Decoder[Any], first: int, tuned: Mapping[str, object] | None) -> Search[Any, Any]:
    """The search of a stage that begins at generation `first`. `tuned` settings keep the decoder's essentials."""
    if tuned:
        decoder.settings = read(tuned).resolved(decoder.description)
    search = STRATEGIES[decoder.settings.use].search(decoder.settings, decoder, decoder.seed)
    search.first = first
    return search
