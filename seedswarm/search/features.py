"""Names what a run needs of a node, and what this release's nodes can do, beyond what every release can.

A node lists its features in its Hello. A new strategy or noise becomes one by being registered.
"""

from __future__ import annotations

from typing import get_args

from seedswarm.chain.genesis import Genesis, Proposal
from seedswarm.parameters.noise.reference import Noise
from seedswarm.search.strategies import STRATEGIES, create_decoder
from seedswarm.search.strategies.settings import Settings

# Release 0.1.0 has these, and lists nothing. Never add to them.
_UNIVERSAL = frozenset(
    [f"strategy {name}" for name in ("gradient", "vote", "subspace", "snake")]
    + [f"noise {name}" for name in ("walsh", "gaussian", "coordinate")]
)
# Keys of built-in objectives, each with the objectives that take it.
_NEWER_OBJECTIVE_KEYS = dict.fromkeys(("missing", "legacy"), ("classify", "regress")) | dict.fromkeys(
    ("lora", "reward", "max_new_tokens"), ("causal_lm",)
)
NEWER_KEYS = ("elite", "start", *_NEWER_OBJECTIVE_KEYS)
AMENDMENT = "amendment record"
# The node heeds `Lease.split`. No run needs that, but the hub must know it to tell how long a lease takes.
SPLIT = "split"
PRIVATE_FOLDERS = "private folders"


def supported() -> list[str]:
    names = [f"strategy {name}" for name in ("auto", *STRATEGIES)] + [
        f"noise {name}" for name in get_args(Noise)
    ]
    return sorted(
        {*names, SPLIT, AMENDMENT, PRIVATE_FOLDERS, *(f"key {key}" for key in NEWER_KEYS)} - _UNIVERSAL
    )


def needed(genesis: Genesis) -> set[str]:
    settings = create_decoder(genesis).settings
    return {
        f"strategy {settings.use}",
        f"noise {settings.noise}",
        *(f"key {key}" for key in settings.newer_keys),
        *_to_build(genesis.contents),
    } - _UNIVERSAL


def needed_to_describe(proposal: Proposal, settings: Settings) -> set[str]:
    """What the first anchor needs, since the genesis is made from its description."""
    return {f"strategy {settings.use}", *_to_build(proposal)} - _UNIVERSAL


def _to_build(proposal: Proposal) -> list[str]:
    keys = [f"key {key}" for key in proposal.keys if proposal.use in _NEWER_OBJECTIVE_KEYS.get(key, ())]
    if proposal.use == "command":
        keys.append(PRIVATE_FOLDERS)
    return keys + ["key start"] * bool(proposal.start) + [AMENDMENT] * proposal.amended
