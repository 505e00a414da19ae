"""Swarms on one machine: slow links, liars, faults and virtual time."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Liar", "Link", "Proxy"]

if TYPE_CHECKING:
    from seedswarm_harness.liars import Liar
    from seedswarm_harness.links import Link
    from seedswarm_harness.proxy import Proxy
else:
    # A child process imports this package before it can start its worker.
    _MODULES = {"Liar": "liars", "Link": "links", "Proxy": "proxy"}

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
