"""`seedswarm export`, `evaluate` and `verify`."""

from __future__ import annotations

import json
import math
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors.numpy

from seedswarm.chain.store import Store
from seedswarm.errors import UserError, describe, printable
from seedswarm.hub.store import HubStore
from seedswarm.limits import SAMPLE_RANGE
from seedswarm.objectives.loading import Problem, build, report
from seedswarm.objectives.local import Local
from seedswarm.parameters.space import digest
from seedswarm.runs.seeds_file import SeedsFile
from seedswarm.runs.verify import StoredChain
from seedswarm.util.arrays import Floats
from seedswarm.util.files import writing
from seedswarm.util.units import counted
from seedswarm_cli.output import summaries

SUFFIXES = (".seeds", ".npy", ".safetensors")


@dataclass(frozen=True)
class Selection:
    """One generation of a run, with the local files that its objective needs."""

    model: SeedsFile
    local: Local

    def rebuild(self) -> tuple[Problem, Floats]:
        problem = build(self.model.genesis.contents, self.local)
        return problem, self.model.parameters(problem.space)


def select(
    source: Path, at: int | None, best: bool, objective: str | None, values: dict[str, str]
) -> Selection:
    """Choose a generation from a run's folder or a .seeds file.

    A folder remembers its objective and local values. A file, which may be a stranger's, supplies neither.
    """
    if best and at is not None:
        raise UserError("choose --at or --best, not both")
    if not source.is_dir():
        model = SeedsFile.read(source)
        if best or at not in (None, model.generation):
            raise UserError(
                f"{source} holds generation {model.generation:,} only; --at and --best need the run's folder"
            )
        return Selection(model, Local().updated(objective, values))
    with HubStore.existing(source) as store:
        chain, local = StoredChain(store), Local(**store.note("local", {})).updated(objective, values)
        if best:
            from seedswarm_cli import points  # numba: a plain .seeds file does without it.

            return Selection(points.best(store, local), local)
        with store.transaction(write=False):
            return Selection(chain.model(chain.generation if at is None else at), local)


def export(selection: Selection, output: Path) -> None:
    model, suffix = selection.model, output.suffix.lower()
    write = _writer(selection, output) if suffix != ".seeds" else lambda file: file.write(model.to_bytes())
    with writing(output) as file:
        write(file)
    count = model.genesis.contents.description.count
    place = "a candidate of generation" if model.detour else "generation"
    print(
        f"wrote {output}: {place} {model.generation:,}, {count:,} parameters, {output.stat().st_size:,} bytes"
    )


def _writer(selection: Selection, output: Path) -> Callable[[BinaryIO], object]:
    """Choose the writer for the output's suffix. An objective's own `export` writes those in its `exports`."""
    problem, suffix = build(selection.model.genesis.contents, selection.local), output.suffix.lower()
    own = getattr(problem.objective, "exports", ())
    if suffix not in (known := dict.fromkeys((*SUFFIXES, *own))):
        raise UserError(f"cannot tell what {output} should hold; end its name in {', '.join(known)}")
    parameters, metadata = selection.model.parameters(problem.space), {"head": selection.model.head.hex()}
    if suffix in own:
        return lambda file: problem.objective.export(parameters, file, suffix)
    if suffix == ".npy":
        return lambda file: np.save(file, parameters)
    return lambda file: file.write(safetensors.numpy.save({"parameters": parameters}, metadata))


def evaluate(selection: Selection, samples: int, as_json: bool) -> None:
    # What an objective prints must not end up in the JSON.
    with redirect_stdout(sys.stderr):
        problem, parameters = selection.rebuild()
        figures = report(problem.objective, parameters.copy())
        try:
            losses = [
                float(problem.objective.loss(parameters.copy(), SAMPLE_RANGE + i))
                for i in range(0 if problem.description.compares else samples)
            ]
        except Exception as error:
            raise UserError(f"the objective failed: {describe(error)}") from error
    facts: dict[str, object] = {
        "generation": selection.model.generation,
        "loss": sum(losses) / samples if losses else None,
        "digest": digest(parameters),
    }
    if as_json:
        print(json.dumps(_for_json(facts) | {"report": _for_json(dict(figures))}))
    else:
        lines = summaries.figures(facts | {f"report: {name}": value for name, value in figures.items()})
        print(selection.model.genesis.contents.title, *lines, sep="\n")


def _for_json(values: dict[str, object]) -> dict[str, object]:
    return {name: None if isinstance(v, float) and not math.isfinite(v) else v for name, v in values.items()}


def verify(source: Path, objective: str | None, values: dict[str, str]) -> None:
    selection = select(source, None, False, objective, values)
    model, checked = selection.model, "hashes and signatures are" if source.is_dir() else "checksum is"
    print(f"{model.genesis.contents.title}: {model.generation:,} generations; the {checked} sound")
    print(f"  head    {model.head.hex()}", flush=True)
    try:
        space = build(model.genesis.contents, selection.local).space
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
    print(
        f"  the replay matches {counted(matches, 'recorded digest')}"
        if matches
        else "  no digest was recorded to compare"
    )
