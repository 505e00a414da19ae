"""The strategies. A new one is one file here and one line in `STRATEGIES`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from seedswarm.chain.genesis import Genesis
from seedswarm.errors import UserError
from seedswarm.search.strategies.base import Settings, Strategy
from seedswarm.search.strategies.gradient import Gradient
from seedswarm.search.strategies.snake import Snake
from seedswarm.search.strategies.subspace import Subspace
from seedswarm.search.strategies.vote import Vote

STRATEGIES: dict[str, type[Strategy[Any]]] = {
    "gradient": Gradient,
    "vote": Vote,
    "subspace": Subspace,
    "snake": Snake,
}


def read(table: Mapping[str, object]) -> Settings:
    """Check a `[strategy]` table."""
    use = table.get("use", "gradient")
    if not isinstance(use, str) or use not in STRATEGIES:
        raise UserError(f"strategy.use = {use!r:.60} is not a strategy; choose {', '.join(STRATEGIES)}")
    return STRATEGIES[use].settings_type.read({**table, "use": use}, "strategy")


def create(genesis: Genesis) -> Strategy[Any]:
    contents = genesis.contents
    settings = read(contents.strategy).resolved(contents.description)
    strategy = STRATEGIES[settings.use](settings, contents.description, contents.seed)
    strategy.max_step_bytes = max(strategy.max_step_bytes, contents.inherited_step_bytes)
    return strategy
