"""`load` rebuilds the parameters of a `.seeds` file. Only the caller ever names code to run or files to read."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from seedswarm.api.arguments import Bounds, describe, space_of
from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError, printable
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives.compare import SPACE, Survey
from seedswarm.objectives.loading import IN_PROCESS
from seedswarm.objectives.local import Local, is_file
from seedswarm.runs.rebuilding import Rebuilder
from seedswarm.storage.seeds_file import SeedsFile

_Path = str | os.PathLike[str]


def load(
    path: _Path,
    *,
    objective: str | None = None,
    local: Mapping[str, _Path] | None = None,
    x0: ArrayLike | None = None,
    bounds: Bounds | None = None,
    scale: ArrayLike | None = None,
    integrality: ArrayLike | None = None,
) -> Floats:
    """Replay a `.seeds` file from its start, which it does not hold.

    The start comes from the objective: a built-in, or `objective="file.py:Name"`, with paths for its local
    keys in `local`. Or give `x0`, with the run's `bounds` and `scale`, and no objective is built.
    """
    model = SeedsFile.read(Path(path))
    if x0 is None:
        if bounds is not None or scale is not None:
            raise UserError("bounds and scale go with x0; without it, the objective gives all three")
        return model.parameters(_built_space(model, objective, local or {}))
    if objective or local:
        raise UserError("give either x0, or objective and local; with x0 no objective is built")
    space = space_of(x0, bounds, scale, integrality)
    Survey(describe(space, [])).check(model.stage.contents.description, Profile(), SPACE)
    return model.parameters(space)


def _built_space(model: SeedsFile, objective: str | None, local: Mapping[str, _Path]) -> Space:
    contents = model.stage.contents
    if contents.use == IN_PROCESS:
        raise UserError("this model was made by minimize or Optimizer; give the same x0, bounds and scale")
    if is_file(contents.use) and objective is None:
        wanted = printable(contents.use, 200)
        raise UserError(
            f"this model uses its owner's objective: get the file, then give objective={wanted!r}"
        )
    if missing := [key for key in contents.description.local if key not in local]:
        raise UserError(
            f"this model needs your own copy of its `{missing[0]}`: give local={{{missing[0]!r}: PATH}}"
        )
    paths = {key: os.fspath(value) for key, value in local.items()}
    return Rebuilder(Local().updated(objective, paths), Profile(outlines=model.outlines)).space(model.stage)
