"""Minimise a black-box loss with steps made of seeds and scalars. docs/reference/python.md describes these names."""

import importlib
from typing import TYPE_CHECKING

__all__ = ["Optimizer", "Result", "UserError", "__version__", "load", "minimize", "normal"]

if TYPE_CHECKING:
    from seedswarm.api.load import load
    from seedswarm.api.minimize import minimize
    from seedswarm.api.optimizer import Optimizer
    from seedswarm.api.result import Result
    from seedswarm.core.arithmetic.noise.philox import normal
    from seedswarm.core.errors import UserError

    __version__: str
else:
    # Every command imports this package, and most need neither NumPy nor numba.
    _MODULES = {
        "Optimizer": "seedswarm.api.optimizer",
        "Result": "seedswarm.api.result",
        "UserError": "seedswarm.core.errors",
        "load": "seedswarm.api.load",
        "minimize": "seedswarm.api.minimize",
        "normal": "seedswarm.core.arithmetic.noise.philox",
    }

    def __getattr__(name: str) -> object:
        if name == "__version__":
            return importlib.import_module("importlib.metadata").version("seedswarm")
        if name not in _MODULES:
            raise AttributeError(f"module 'seedswarm' has no attribute {name!r}")
        return getattr(importlib.import_module(_MODULES[name]), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
