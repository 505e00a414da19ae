"""The run file's `[trust]` table."""

from __future__ import annotations

from pydantic import Field

from seedswarm.core.settings import StrictSettings


class Trust(StrictSettings):
    """How strictly nodes' answers are checked."""

    check: bool = True
    """Whether to check answers. If not, every node is trusted at once, and nothing is audited."""
    audit: float = Field(default=0.1, ge=0, le=1)
    """The share of a well-known node's units that a second node repeats."""
    tolerance: float = Field(default=0.05, ge=0)
    """How far two answers may differ and agree, as a share of the round's typical difference between losses."""
    rounding: float = Field(default=0.0, ge=0)
    """A share of the loss by which any machine may differ, and still be given all kinds of work."""
    share: float = Field(default=0.34, gt=0, le=1)
    """The most of a round that one node's unaudited answers may be."""
