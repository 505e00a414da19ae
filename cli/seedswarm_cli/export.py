"""`seedswarm export`, `evaluate` and `verify`."""

from __future__ import annotations

import json
import math
import os
import shutil
import sys
from collections.abc import Container, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import safetensors.numpy

from seedswarm.core.arithmetic.space import digest
from seedswarm.core.arrays import Floats
from seedswarm.core.errors import UserError, describe, printable
from seedswarm.core.limits import MAX_COORDINATES, SAMPLE_RANGE
from seedswarm.kits.confinement import Confinement
from seedswarm.objectives.choices import Value
from seedswarm.objectives.compare import ARGUMENTS, COMPILED_FILES, DATA, MODEL_FILES, refuse
from seedswarm.objectives.loading import report
from seedswarm.objectives.naming import plain_values
from seedswarm.objectives.scaling import without_scaling
from seedswarm.runs.building import preflight
from seedswarm.runs.rebuilding import Rebuilt
from seedswarm.storage.store import Store
from seedswarm.storage.stored_chain import StoredChain
from seedswarm.util.files import writing, writing_folder
from seedswarm.util.units import counted
from seedswarm_cli.output import summaries
from seedswarm_cli.selection import Selection, select

_CODE = ("code", "source", "reward", "version", MODEL_FILES, COMPILED_FILES, ARGUMENTS)
_FOLDER, _JSON = "/", ".json"
SUFFIXES = (".seeds", ".npy", ".safetensors")
# No objective has a say in how these are written.
_PLAIN = ".seeds", ".npy"


def _check_data(rebuilt: Rebuilt, needed: Container[str] | None = None) -> None:
    """Refuse a difference in the `needed` parts of the objective, by default all but its code. Others are noted."""
    found = rebuilt.differences
    refuse([found[part] for part in found if (part in needed if needed else part not in _CODE)])
    for text in rebuilt.differences.values():
        print(f"note: this machine differs from the run in {text}", file=sys.stderr)


def export(selection: Selection, output: str | Path) -> None:
    """Write a file or, if the name ends in a slash, has no suffix or is a folder's, a folder."""
    model, path = selection.model, Path(output)
    as_folder = str(output).endswith(("/", os.sep)) or not path.suffix or path.is_dir()
    kind = _FOLDER if as_folder else path.suffix.lower()
    selection.rebuilder.protect_start(model.stage, path)
    if kind not in _PLAIN and (confinement := selection.confinement()):
        _export_confined(selection, confinement, kind, path)
    else:
        _export(selection, kind, path)
    count = model.stage.contents.description.count
    size = sum(each.stat().st_size for each in (path.rglob("*") if as_folder else [path]))
    place = "a candidate of generation" if model.candidate_path else "generation"
    print(f"wrote {output}: {place} {model.generation:,}, {count:,} parameters, {size:,} bytes")


def _export(selection: Selection, kind: str, path: Path) -> None:
    # A model may take minutes to load and replay, so all that can be refused is refused first.
    factory = None if kind in SUFFIXES else selection.rebuilder.factory(selection.model.stage)
    if hasattr(factory, "export_folder"):
        _check_kind(factory, kind, path)
    if kind == _FOLDER:
        with writing_folder(path) as folder:
            objective, parameters = _objective_and_parameters(selection, kind, path)
            objective.export_folder(parameters, folder)
    else:
        with writing(path) as file:
            _write(selection, file, kind, path)


def _export_confined(selection: Selection, confinement: Confinement, kind: str, path: Path) -> None:
    """Have a kit's code write in its sandbox, and copy only plain files out."""
    name = path.resolve().name
    job = selection.confined(confinement, _export, kind, Path(name))
    if kind == _FOLDER:
        with writing_folder(path) as folder, job as done:
            done.copy_folder(name, folder)
    else:
        with writing(path) as file, job as done, done.open(name) as written:
            shutil.copyfileobj(written, file)


def _write(selection: Selection, file: BinaryIO, suffix: str, path: Path) -> None:
    """An objective's own `export` writes the suffixes in its `exports`."""
    model = selection.model
    if suffix == ".seeds":
        file.write(model.to_bytes())
    elif suffix == ".npy":
        np.save(file, model.parameters(selection.space()))
    else:
        objective, parameters = _objective_and_parameters(selection, suffix, path)
        if suffix in _own_kinds(objective):
            objective.export(parameters, file, suffix)
        elif suffix == _JSON:
            file.write(_named_json(plain_values(objective, parameters), selection.error_bars))
        else:
            file.write(safetensors.numpy.save({"parameters": parameters}, {"head": model.head.hex()}))


def _named_json(values: dict[str, Value], error_bars: dict[str, Any]) -> bytes:
    if taken := values.keys() & error_bars.keys():
        print(
            f"note: a parameter is named {min(taken)}, so only `status` has the error bars", file=sys.stderr
        )
    return json.dumps(values if taken else values | error_bars, indent=2).encode() + b"\n"


def _objective_and_parameters(selection: Selection, kind: str, path: Path) -> tuple[Any, Floats]:
    rebuilt = selection.rebuilder.objective(selection.model.stage)
    objective, is_small = rebuilt.problem.objective, rebuilt.problem.description.count <= MAX_COORDINATES
    _check_kind(objective, kind, path, is_small)
    # An objective that has the stage's scaling needs the data for nothing else.
    lacks_only_data = rebuilt.has_its_scaling and rebuilt.differences.keys() == {DATA}
    if ((is_own := kind in _own_kinds(objective)) or kind == _JSON) and not lacks_only_data:
        try:
            _check_data(rebuilt, getattr(objective, "exports_need", None) if is_own else ("start",))
        except UserError as error:
            raise UserError(f"{error}, or export .npy or .seeds, which do without them") from None
    values = selection.model.parameters(rebuilt.problem.space)
    return objective, without_scaling(objective, rebuilt.problem.description, values) if is_own else values


def _own_kinds(objective: object) -> tuple[str, ...]:
    suffixes = tuple(getattr(objective, "exports", ()))
    return (*suffixes, _FOLDER) if hasattr(objective, "export_folder") else suffixes


def _check_kind(objective: object, kind: str, path: Path, is_small: bool = False) -> None:
    """The values of a problem that `is_small` can be written by name."""
    usual = (*SUFFIXES, _JSON) if is_small else SUFFIXES
    if kind not in (known := dict.fromkeys((*usual, *_own_kinds(objective)))):
        endings = ", ".join(known).replace(_FOLDER, "or / for a folder")
        if path.is_dir():
            raise UserError(f"cannot write {path}: it is a folder; end its name in {endings}")
        raise UserError(f"cannot tell what {path} should hold; end its name in {endings}")


def evaluate(selection: Selection, samples: int, as_json: bool) -> None:
    if confinement := selection.confinement():
        with selection.confined(confinement, evaluate, samples, as_json) as job:
            print(job.printed(), end="")
        return
    # What an objective prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        _check_data(rebuilt := selection.rebuilder.objective(selection.model.stage))
        problem, values = rebuilt.problem, selection.model.parameters(rebuilt.problem.space)
        parameters = without_scaling(problem.objective, problem.description, values)
        preflight(problem, selection.model.stage.contents)
        figures = report(problem.objective, parameters.copy())
        try:
            losses = [
                float(problem.objective.loss(parameters.copy(), SAMPLE_RANGE + i))
                for i in range(0 if problem.description.compares else samples)
            ]
            show = getattr(problem.objective, "sample_completions", None)
            completions = show(parameters) if callable(show) else []
        except Exception as error:
            raise UserError(f"the objective failed: {describe(error)}") from error
    facts: dict[str, object] = {
        "generation": selection.model.generation,
        "loss": sum(losses) / samples if losses else None,
        "digest": digest(values),
    }
    if as_json:
        shown = {"completions": completions} if completions else {}
        print(json.dumps(_for_json(facts) | {"report": _for_json(dict(figures))} | shown))
    else:
        lines = summaries.figures(facts | {f"report: {name}": value for name, value in figures.items()})
        print(selection.model.stage.contents.title, *lines, sep="\n")
        for each in completions:
            reward = "no reward" if each["reward"] is None else f"reward {each['reward']:.6g}"
            print(f"\n{printable(each['prompt'], 500)}\n  {each['completion']!r}, {reward}")


def _for_json(values: dict[str, object]) -> dict[str, object]:
    return {name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in values.items()}


def verify(source: Path, objective: str | None, values: dict[str, str], allowed: Mapping[str, Any]) -> None:
    selection = select(source, None, False, objective, values, whole=True, allowed=allowed)
    model = selection.model
    checked = "hashes and signatures are" if source.is_dir() else "checksum is"
    print(f"{model.stage.contents.title}: {model.generation:,} generations; the {checked} sound")
    print(f"  head    {model.head.hex()}", flush=True)
    try:
        space = selection.space()
    except UserError as error:
        if objective or values:
            raise
        print(f"  the parameters were not rebuilt: {printable(str(error), 1000)}")
        return
    if source.is_dir():
        with Store.existing(source) as store, store.transaction(write=False):
            found, matches = StoredChain(store).replay(space)
    else:
        found, matches = digest(model.parameters(space)), int(model.digest is not None)
    print(f"  digest  {found}")
    if matches:
        print(f"  the replay matches {counted(matches, 'recorded digest')}")
    else:
        print("  no digest was recorded to compare")
