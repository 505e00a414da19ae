"""Optional packages, and the one message for a feature whose extra is not installed."""

from __future__ import annotations

import importlib.util

from seedswarm.core.errors import UserError


def missing(feature: str, extra: str) -> UserError:
    return UserError(
        f'{feature} needs the `{extra}` extra, which is not installed; run `pip install ".[{extra}]"` in the '
        f"seedswarm checkout, or install the same wheel or git URL again with [{extra}]"
    )


def require(feature: str, extra: str, *modules: str) -> None:
    """Raise UserError unless `modules` are installed. Call this before importing them."""
    if not all(map(importlib.util.find_spec, modules)):
        raise missing(feature, extra)
