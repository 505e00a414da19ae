"""Reads the run file's `start`: an earlier result, which takes the place of the objective's own first parameters."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.amendments import Outlines
from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import UserError, printable
from seedswarm.core.history.outlines import space_of
from seedswarm.core.limits import MAX_MODEL_BYTES
from seedswarm.objectives.builtin import ranges_of
from seedswarm.objectives.choices import Value
from seedswarm.objectives.compare import ACTIONS
from seedswarm.objectives.loading import inspect_objective
from seedswarm.objectives.naming import by_name, read_json
from seedswarm.objectives.scaling import ScalesInputs
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm.util.files import reading

SUFFIXES = (".npy", ".safetensors", ".seeds", ".json")


def read(path: Path, objective: Any, proposal: Proposal, is_scaled: bool, usual: Floats) -> Floats:
    """The parameters in a file, with the shape and type of the `usual` start.

    An objective that renews its scaling takes the one that follows them, unless it `is_scaled` by its stage.
    """
    suffix, folder = path.suffix.lower(), path.is_dir() and hasattr(objective, "export_folder")
    if not (folder or suffix in SUFFIXES):
        raise UserError(f"start: cannot tell what {path} holds; its name should end in {', '.join(SUFFIXES)}")
    try:
        with reading(path):
            values = objective.imported(path) if folder else _values(path, suffix, objective, proposal, usual)
            if not (isinstance(objective, ScalesInputs) and objective.renews_scaling):
                return _checked(np.asarray(values), usual)
            return _before_scaling(np.asarray(values), usual, objective, is_scaled)
    except json.JSONDecodeError as error:
        raise UserError(f"start: {path} is not JSON: {error}") from None
    except (ValueError, EOFError, RecursionError, TypeError) as error:
        raise UserError(f"start: cannot use {path}: {printable(str(error), 300)}") from None


def _before_scaling(values: NDArray[Any], usual: Floats, objective: ScalesInputs, is_scaled: bool) -> Floats:
    scaling = objective.scaling()
    if len(scaling) and values.size != usual.size + len(scaling):
        raise ValueError(
            f"it holds {values.size:,} values, and the objective has {usual.size:,} parameters, followed by "
            f"{len(scaling):,} that scale its inputs"
        )
    values = _checked(values, np.concatenate([usual, scaling]))
    if len(scaling) and not is_scaled:
        objective.rescale(values[usual.size :])
    return values[: usual.size]


def _checked(values: NDArray[Any], usual: Floats) -> Floats:
    if values.dtype.kind not in "fiu":
        raise ValueError("it holds something other than real numbers")
    if values.size != usual.size:
        raise ValueError(f"it holds {values.size:,} values, and the objective has {usual.size:,} parameters")
    with np.errstate(over="ignore"):
        start = values.reshape(-1).astype(usual.dtype)
    if not (finite := np.isfinite(start)).all():
        raise ValueError(f"its value {finite.argmin()} is no finite {usual.dtype}")
    return np.asarray(start)


def _values(path: Path, suffix: str, objective: Any, proposal: Proposal, usual: Floats) -> Any:
    if suffix == ".npy":
        return _mapped(path)
    if suffix == ".seeds":
        return _replayed(SeedsFile.read(path), objective, proposal)
    if suffix == ".safetensors":
        return _from_tensors(path, objective)
    if path.stat().st_size > MAX_MODEL_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_MODEL_BYTES:,} bytes")
    if _imports(objective, suffix):
        return objective.imported(path)
    if ranges := ranges_of(proposal):
        return ranges.places(read_json(path))
    return _listed(read_json(path), by_name(objective, usual), usual)


def _imports(objective: Any, suffix: str) -> bool:
    return suffix in getattr(objective, "exports", ()) and hasattr(objective, "imported")


def _from_tensors(path: Path, objective: Any) -> Any:
    import safetensors  # A tab lacks it.

    try:
        with safetensors.safe_open(path, "numpy") as file:
            if file.keys() == ["parameters"]:
                return file.get_tensor("parameters")
        if _imports(objective, ".safetensors"):
            return objective.imported(path)
    except safetensors.SafetensorError as error:
        raise ValueError(str(error)) from None
    raise ValueError("it should hold one tensor, named `parameters`")


def _mapped(path: Path) -> Any:
    try:
        return np.lib.format.open_memmap(path, "r")
    except OSError as error:
        if error.filename:
            raise
        # Windows blames the memory when a mapping is longer than its file.
        raise ValueError(f"it may be cut short ({error.strerror})") from None


def _listed(data: object, named: dict[str, Value], usual: Floats) -> object:
    """The numbers in a JSON list, or in an object that has the parameters' own names."""
    if isinstance(data, dict) and data.keys() == named.keys() and list(named.values()) == usual.tolist():
        data = [data[name] for name in named]
    # NumPy would take `true` for a number.
    if not isinstance(data, list) or bool in map(type, np.array(data, object).reshape(-1)):
        raise ValueError("it should be a list of numbers; or export the result as .npy")
    return data


def _replayed(model: SeedsFile, objective: Any, proposal: Proposal) -> Floats:
    stage = model.stage.contents
    own = inspect_objective(objective, stage.seed, [], {}, founding=False, starts_inside=False)
    if (ACTIONS in stage.description.digests) != (ACTIONS in own.description.digests):
        raise ValueError(
            "its outputs do not stand for the same actions; export it as .json, and start from that"
        )
    old, new, known = ranges_of(stage), ranges_of(proposal), model.outlines
    if old and not stage.start:
        known |= Outlines(starts={stage.description.digests["start"]: old.start.tolist()})
    try:
        values = model.parameters(space_of(model.stage, own.space, own.description, known))
    except ValueError:
        raise ValueError(
            "a .seeds file holds only steps, and this objective has another start or other bounds than they began "
            "from; export it as .npy, and start from that"
        ) from None
    return new.carried(values, old) if old and new else values
