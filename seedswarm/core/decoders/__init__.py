"""The decoders, which turn steps into moves. A new one is a file here, with its settings, and a line in `DECODERS`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.decoders import gradient, snake, spsa, subspace, vote
from seedswarm.core.decoders.cma.decoder import CmaDecoder
from seedswarm.core.decoders.cma.settings import CmaSettings
from seedswarm.core.decoders.decoder import Decoder
from seedswarm.core.decoders.settings import Settings
from seedswarm.core.errors import UserError

DECODERS: dict[str, tuple[type[Settings], type[Decoder[Any]]]] = {
    "cma": (CmaSettings, CmaDecoder),
    "gradient": (gradient.GradientSettings, gradient.GradientDecoder),
    "vote": (vote.VoteSettings, vote.VoteDecoder),
    "subspace": (subspace.SubspaceSettings, subspace.SubspaceDecoder),
    "snake": (snake.SnakeSettings, snake.SnakeDecoder),
    "spsa": (spsa.SpsaSettings, spsa.SpsaDecoder),
}


def read_settings(table: Mapping[str, object]) -> Settings:
    """Check a `[strategy]` table whose `use` names a decoder."""
    use = table.get("use")
    if not isinstance(use, str) or use not in DECODERS:
        raise UserError(f"strategy.use = {use!r:.60} is not a strategy; choose auto, {', '.join(DECODERS)}")
    return DECODERS[use][0].read(dict(table), "strategy")


def create_decoder(genesis: Genesis) -> Decoder[Any]:
    """Make a stage's decoder, before its first step."""
    contents = genesis.contents
    settings = read_settings(contents.strategy).resolved(contents.description)
    decoder = DECODERS[settings.use][1](settings, contents.description, contents.seed)
    decoder.max_step_bytes = max(decoder.max_step_bytes, genesis.least_step_bytes)
    if layout := contents.description.layout:
        decoder.rule = replace(decoder.rule, tensors=layout.tensors())
    return decoder
