"""Chooses one generation from a folder or a .seeds file, for `export`, `evaluate` and `verify`."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.errors import UserError
from seedswarm.core.history.outlines import space_from, space_of, vectors_of
from seedswarm.core.wire.profile import Profile
from seedswarm.kits import jobs
from seedswarm.kits.confinement import Confinement, Permissions
from seedswarm.objectives.local import Local
from seedswarm.runs.rebuilding import Rebuilder
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm.storage.store import Store
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_cli import points
from seedswarm_coordinator import status
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.named_errors import named_errors

_SPACE_FILE = "space"


@dataclass(frozen=True)
class Selection:
    """One generation of a run, with the local files that its objective needs."""

    model: SeedsFile
    rebuilder: Rebuilder
    error_bars: dict[str, Any] = field(default_factory=dict)
    """By name, if this is the result of a run that has measured them."""
    permissions: Permissions = field(default_factory=Permissions)

    def confinement(self) -> Confinement | None:
        return Confinement.choose(self.model.stage.contents.use, self.rebuilder.local, self.permissions)

    @contextmanager
    def confined(
        self, confinement: Confinement, function: Callable[..., object], *arguments: object
    ) -> Iterator[jobs.Job]:
        """Call a function of this selection in a sandbox, where it may then run the kit's code itself."""
        inside = replace(self, permissions=Permissions(unconfined=True))
        policy = confinement.policy(self.model.stage.contents.use)
        with jobs.running(policy, function, inside, *arguments) as job:
            if warning := job.succeed().ignored_refusals():
                print(f"warning: {warning}", file=sys.stderr)
            yield job

    def space(self) -> Space:
        stage = self.model.stage
        with suppress(ValueError):
            return space_of(stage, None, None, self.rebuilder.profile.outlines)
        if not (confinement := self.confinement()):
            return self.rebuilder.space(stage)
        description = stage.contents.description
        with self.confined(confinement, _save_space) as job, job.open(_SPACE_FILE) as file:
            vectors = [np.fromfile(file, description.dtype, description.count) for _ in range(4)]
        try:
            return space_from(vectors if "bounds" in description.digests else vectors[:1], description)
        except ValueError as error:
            raise UserError(f"the kit's code gave {error}") from None


def _save_space(selection: Selection) -> None:
    with Path(_SPACE_FILE).open("wb") as file:
        for vector in vectors_of(selection.space()):
            vector.tofile(file)


def select(
    source: Path,
    at: int | None,
    best: bool,
    objective: str | None,
    values: dict[str, str],
    whole: bool = False,
    allowed: Mapping[str, Any] | None = None,
) -> Selection:
    """Choose a generation from a run's folder or a .seeds file. By default that is its result, or the `whole` chain.

    A folder remembers its objective and local values. A file, which may be a stranger's, supplies neither. What
    is `allowed` a kit's code adds to what a node's volunteer has allowed.
    """
    if best and at is not None:
        raise UserError("choose --at or --best, not both")
    if not source.is_dir():
        model = SeedsFile.read(source)
        if best or at not in (None, model.generation):
            raise UserError(
                f"{source} holds generation {model.generation:,} only; --at and --best need the run's folder"
            )
        rebuilder = Rebuilder(Local().updated(objective, values), Profile(outlines=model.outlines))
        return Selection(model, rebuilder, permissions=Permissions(**allowed or {}))
    with HubStore.existing(source) as store:
        chain, rebuilder = StoredChain(store), Rebuilder.of(store, objective, values)
        error_bars = named_errors(store, chain.generation) if at in (None, chain.generation) else {}
        options = store.note("options", {}) | dict(allowed or {})
        permissions = Permissions(**{each.name: options.get(each.name) for each in fields(Permissions)})
        if best:
            return Selection(points.best(store, rebuilder), rebuilder, error_bars, permissions)
        with store.transaction(write=False):
            if at is None:
                at = chain.generation if whole else _result(store, chain.generation)
            return Selection(chain.model(at), rebuilder, error_bars, permissions)


def _result(store: Store, latest: int) -> int:
    """The latest generation, unless its parameters may rest on the word of one volunteer."""
    measured = store.note("measured", {})
    if status.finite(store.final_loss(latest)) is not None or not measured.get("is_result"):
        return latest
    if (generation := int(measured["generation"])) != latest:
        best = f"generation {generation:,} is the best that an anchor has evaluated"
        print(f"note: {best}; --at {latest} gives the latest", file=sys.stderr)
    return generation
