"""Finds and builds an objective.

Settings may come from a stranger, so they only ever select a built-in or an installed plug-in. A file to run,
or to read, is named on this machine alone, through `Local`.
"""

from __future__ import annotations

import importlib
import inspect
import re
from collections.abc import Callable, Container
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Contents, Description, Proposal
from seedswarm.core.errors import UserError, describe, printable
from seedswarm.core.limits import FEW_PARAMETERS
from seedswarm.objectives import plugins
from seedswarm.objectives.builtin import BUILT_IN, traits_of
from seedswarm.objectives.code import Code
from seedswarm.objectives.geometry import geometry_of
from seedswarm.objectives.layout import layout_of
from seedswarm.objectives.local import Local, Named, file_and_name, is_file
from seedswarm.objectives.naming import by_name
from seedswarm.objectives.residuals import LeastSquares, has_only_residuals
from seedswarm.objectives.scaling import scaling_of
from seedswarm.util.files import digest_path

# The objective of a model that `minimize` or `Optimizer` saved.
IN_PROCESS = "minimize"
_NAME = re.compile(r"[\w.-]{1,200}(?<!\.py)", re.ASCII)

# Gives the digest of one part of an objective, from its code and the name in it.
CodeDigest = Callable[[str, Code, str], str]


def check_use(use: object) -> str:
    """Check the form of `objective.use`.

    Any name passes, since a coordinator need not have a plug-in installed. `build` looks it up.
    """
    if isinstance(use, str) and not use.isprintable() and is_file(use):
        raise UserError(
            f"objective.use = {use!r:.80} has an escape in it; put a Windows path in 'single quotes'"
        )
    if not isinstance(use, str) or not (_NAME.fullmatch(use) or is_file(use)):
        found = "is missing" if use is None else f"= {use!r:.80} is not an objective"
        raise UserError(f'objective.use {found}; choose {", ".join(BUILT_IN)} or "file.py:Name"')
    return use


@dataclass(frozen=True)
class Problem:
    """A built objective, with its space and its description."""

    objective: Any
    space: Space
    description: Description

    def with_residuals(self, count: int) -> Problem:
        """The same problem, whose evaluations fail unless they give so many residuals."""
        if not (count and hasattr(self.objective, "residuals")):
            return self
        own = self.objective.objective if isinstance(self.objective, LeastSquares) else self.objective
        description = self.description.model_copy(update={"residuals": count})
        return Problem(LeastSquares(own, count), self.space, description)


def known_digests(proposal: Proposal) -> dict[str, str]:
    """The digests of the stage that is to be built, or else of the one before it, if any."""
    return proposal.description.digests if isinstance(proposal, Contents) else proposal.digests_before


def code_places(use: str, local: Local) -> dict[str, tuple[Path, str]]:
    """For each digest that may come from a user's code, its file, and the name in it, if any."""
    traits, values = traits_of(use), local.values
    places = {"code": Named(local.objective, Path()).code()} if local.objective and is_file(use) else {}
    places |= {key: local.named(key).code() for key in traits.code_keys if is_file(values.get(key, ""))}
    return places | {key: (local.named(key).path(), "") for key in traits.script_keys if key in values}


def construct(
    proposal: Proposal, local: Local, make: Callable[[Any, dict[str, Any]], Any], digest: CodeDigest
) -> tuple[Any, list[str], dict[str, str]]:
    """Have `make` call the objective's class with its keys.

    Returns the objective, the run's local keys, and the digests of its code and those that it does not give itself.
    """
    if proposal.use == IN_PROCESS:
        raise UserError("this model was made in Python, so only seedswarm.load(path, x0=...) can rebuild it")
    factory, digests = find(check_use(proposal.use), local, proposal.amended)
    declared, named = set(getattr(factory, "local", ())), getattr(factory, "named", ())
    paths = _local_values(proposal, local, declared, named, getattr(factory, "lists", ()))
    local_keys = sorted(paths)
    paths.pop(proposal.start or "", None)
    keys = {key: value for key, value in proposal.keys.items() if key not in declared} | paths
    try:
        inspect.signature(factory).bind(**keys)
    except TypeError as error:
        raise UserError(f"the [objective] keys do not suit {factory.__name__}: {error}") from None
    objective = make(factory, keys)
    if not hasattr(objective, "digests"):
        digests |= {key: digest_path(local.named(key).path()) for key in paths if key not in named}
    for part, (file, name) in code_places(proposal.use, local).items():
        if part == "code" or part in paths:
            digests[part] = digest(part, Code.as_run(file), name)
    return objective, local_keys, digests


def inspect_objective(
    objective: Any,
    seed: int,
    local: list[str],
    digests: dict[str, str],
    founding: bool = True,
    starts_inside: bool = True,
    begin: Callable[[Floats], Floats] | None = None,
) -> Problem:
    """Describe an objective. Only a `founding` description, from which a genesis may be made, needs its sizes.

    `begin` is given the objective's own start, and returns the run's.
    """
    if has_only_residuals(objective):
        objective = LeastSquares(objective, 0)
    compares = hasattr(objective, "compare") and not hasattr(objective, "loss")
    for method in ("initial", "compare" if compares else "loss"):
        if not hasattr(objective, method):
            raise UserError(f"the objective {type(objective).__name__} has no method `{method}`")
    bounds, scale, grains, unordered, sizes, own = (
        getattr(objective, name, None)
        for name in ("bounds", "scale", "grains", "unordered", "typical_sizes", "digests")
    )
    start = begin(Space(objective.initial(seed)).start) if begin else objective.initial(seed)
    bounds, scale = (part() if callable(part) else None for part in (bounds, scale))
    # A model with memory of its own makes its start afresh, and a copy would be one more of the model.
    space = Space(start, bounds, scale, starts_inside=starts_inside, copy=not hasattr(objective, "move_to"))
    del start
    if isinstance(objective, LeastSquares) and not callable(sizes):
        sizes = space.sizes_by_start
    offers = [name for name in ("losses", "gradient") if not compares and getattr(objective, name, None)]
    description = {
        "count": len(space.start),
        "dtype": space.start.dtype.name,
        "offers": ["compare"] if compares else offers,
        "local": local,
        "digests": (own() if own else {}) | digests | space.digests(),
        "geometry": geometry_of(
            space,
            grains() if callable(grains) else None,
            getattr(objective, "noisy", 0) is True,
            sizes if founding and callable(sizes) else None,
            unordered() if callable(unordered) else False,
        ),
        "layout": layout_of(objective, space) if founding else None,
        "scaling": scaling_of(objective),
    }
    return Problem(objective, space, Description.read(description, "the objective's"))


def report(objective: Any, parameters: Floats) -> dict[str, float]:
    """The objective's own figures for some parameters; none if it has no `report`.

    One that only compares has no loss to show, so its figures include the parameters, if they are few.
    """
    try:
        figures = objective.report(parameters) if hasattr(objective, "report") else {}
        if not hasattr(objective, "loss") and len(parameters) <= FEW_PARAMETERS:
            figures = {**figures, **by_name(objective, parameters)}
        return {str(name): float(value) for name, value in figures.items()}
    except Exception as error:
        raise UserError(f"the objective's report failed: {describe(error)}") from error


def find(use: str, local: Local, amended: bool) -> tuple[Any, dict[str, str]]:
    """The objective's class, and the digest of a plug-in's version."""
    # A node's folder remembers what was named for earlier stages.
    if local.objective and not is_file(use) and not amended:
        kind = "built-in" if use in BUILT_IN else "installed"
        raise UserError(f"this run uses the {kind} objective `{use}`; leave out --objective")
    if use in BUILT_IN:
        module, name = BUILT_IN[use].factory.split(":")
        return getattr(importlib.import_module(f"seedswarm.objectives.builtin.{module}"), name), {}
    if not is_file(use):
        point = plugins.find(use, BUILT_IN)
        return point.load(), {"version": plugins.digest(point)}
    if not local.objective:
        wanted = printable(use, 200)
        raise UserError(
            f"this run uses the owner's own objective: get the file, then add --objective {wanted}; "
            "`join` also takes --kit FILE"
        )
    file, name = file_and_name(local.objective)
    factory = getattr(Code.read(Path(file)).run(), name, None)
    if not callable(factory):
        raise UserError(f"{file} has no class named {name}")
    return factory, {}


def _local_values(
    proposal: Proposal, local: Local, declared: set[str], named: Container[str], lists: Container[str]
) -> dict[str, str | Named]:
    """The values of the local keys, as absolute paths.

    A key in `named` may be a program's or a model's name, so it is passed as typed. One in `lists` may be a list.
    """
    known = proposal.description.local if isinstance(proposal, Contents) else proposal.keys
    needed = sorted(declared.intersection(known).union(filter(None, [proposal.start])))
    if not (local.owner or proposal.amended) and (extra := set(local.values).difference(needed)):
        takes = f"only {', '.join(needed)}" if needed else "none"
        raise UserError(f"--set {min(extra)} is not a local key of this run, which takes {takes}")
    for key in needed:
        is_list = isinstance(proposal.keys.get(key), list)
        if local.owner and (key not in local.values or (is_list and key not in lists)):
            kind = 'a list of texts, as in ["a.txt", "b/"]' if key in lists else "text, in quotes"
            raise UserError(f"objective.{key} should be {kind}")
        if key not in local.values and key in named:
            raise UserError(f"this run needs you to name its `{key}`: add --set {key}={key.upper()}")
        if key not in local.values:
            raise UserError(f"this run needs your own copy of its `{key}`: add --set {key}=PATH")
        if key not in named and not local.named(key).path().exists():
            table = "" if key == proposal.start else "objective."
            raise UserError(f"{table}{key}: {local.named(key).path()} does not exist")
    return {key: local.named(key) if key in named else str(local.named(key).path()) for key in needed}
