"""The strategies. A new one is one file here, with its settings, decoder and search, and one line in `STRATEGIES`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from seedswarm.chain.genesis import Genesis
from seedswarm.errors import UserError
from seedswarm.search.strategies import gradient, snake, subspace, vote
from seedswarm.search.strategies.decoder import Decoder
from seedswarm.search.strategies.search import Search
from seedswarm.search.strategies.settings import FunctionTraits, Settings


class Strategy(NamedTuple):
    """The three classes that make up a strategy."""

    settings: type[Settings]
    decoder: type[Decoder[Any]]
    search: type[Search[Any, Any]]


STRATEGIES = {
    "gradient": Strategy(gradient.GradientSettings, gradient.GradientDecoder, gradient.GradientSearch),
    "vote": Strategy(vote.VoteSettings, vote.VoteDecoder, vote.VoteSearch),
    "subspace": Strategy(subspace.SubspaceSettings, subspace.SubspaceDecoder, subspace.SubspaceSearch),
    "snake": Strategy(snake.SnakeSettings, snake.SnakeDecoder, snake.SnakeSearch),
}


def read(table: Mapping[str, object]) -> Settings:
    """Check a `[strategy]` table."""
    return _named(table).settings.read({"use": "gradient", **table}, "strategy")


def for_function(table: Mapping[str, object], function: FunctionTraits) -> dict[str, object]:
    """Add to a table the defaults that suit a function which is called in this process."""
    return _named(table).settings.function_defaults(function, table) | dict(table)


def create_decoder(genesis: Genesis) -> Decoder[Any]:
    """A run's decoder, before its first step."""
    contents = genesis.contents
    settings = read(contents.strategy).resolved(contents.description)
    decoder = STRATEGIES[settings.use].decoder(settings, contents.description)
    decoder.max_step_bytes = max(decoder.max_step_bytes, contents.inherited_step_bytes)
    return decoder


def create_search(genesis: Genesis) -> Search[Any, Any]:
    """A run's search, with its own decoder, before the first record."""
    decoder = create_decoder(genesis)
    return STRATEGIES[decoder.settings.use].search(decoder.settings, decoder, genesis.contents.seed)


def _named(table: Mapping[str, object]) -> Strategy:
    use = table.get("use", "gradient")
    if not isinstance(use, str) or use not in STRATEGIES:
        raise UserError(f"strategy.use = {use!r:.60} is not a strategy; choose {', '.join(STRATEGIES)}")
    return STRATEGIES[use]
