"""Finds what a stored result needs of this machine's files, which may have changed since it was made."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.errors import UserError
from seedswarm.core.history.outlines import space_of
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives import surveying
from seedswarm.objectives.compare import SPACE, refuse
from seedswarm.objectives.loading import Problem, find
from seedswarm.objectives.local import Local
from seedswarm.objectives.scaling import adopt
from seedswarm.runs.building import build_unchecked
from seedswarm.storage.store import Store
from seedswarm.storage.stored_chain import stored_profile


@dataclass(frozen=True)
class Rebuilt:
    """A stage's objective as this machine builds it, with the stage's own space."""

    problem: Problem
    differences: dict[str, str]
    """How its code and data differ from the stage's."""
    has_its_scaling: bool = False
    """Whether it has been given the stage's scaling of its inputs, which other data would not give."""


@dataclass(frozen=True)
class Rebuilder:
    local: Local
    profile: Profile = field(default_factory=Profile)
    latest: Genesis | None = None
    """The stage that this machine's files were named for."""

    @classmethod
    def of(cls, store: Store, objective: str | None, values: dict[str, str]) -> Rebuilder:
        local = Local(**store.note("local", {})).updated(objective, values)
        return cls(local, stored_profile(store), store.stage())

    def space(self, stage: Genesis) -> Space:
        """All that the parameters' bits need: the start and the bounds."""
        with suppress(ValueError):
            return space_of(stage, None, None, self.profile.outlines)
        return self.objective(stage).problem.space

    def protect_start(self, stage: Genesis, output: Path) -> None:
        """Refuse to write over the run's start file."""
        key = stage.contents.start
        if key and key in self.local.values and output.resolve() == self.local.named(key).path().resolve():
            raise UserError(
                f"{output} is the run's `start`, without which it cannot be replayed; choose another name"
            )

    def factory(self, stage: Genesis) -> object:
        """The objective's class, without building it. None if it cannot be found, which building will explain."""
        with suppress(Exception, SystemExit):
            return find(stage.contents.use, self.local, stage.contents.amended)[0]
        return None

    def objective(self, stage: Genesis) -> Rebuilt:
        """The stage's objective or, if today's code no longer takes its keys, the latest stage's."""
        try:
            return self._rebuilt(stage, stage)
        except UserError:
            if not self.latest or self.latest == stage:
                raise
        rebuilt = self._rebuilt(stage, self.latest)
        return replace(rebuilt, differences=rebuilt.differences | {"keys": "the objective's keys"})

    def _rebuilt(self, stage: Genesis, built_as: Genesis) -> Rebuilt:
        # The bounds may have narrowed past the start since.
        problem = build_unchecked(built_as.contents, self.local, starts_inside=False)
        run, found = stage.contents.description, {}
        if problem.description.digests != run.digests:
            found = surveying.survey(problem, built_as.contents, self.local).differences(run, self.profile)
        try:
            space = space_of(stage, problem.space, problem.description, self.profile.outlines)
        except ValueError as error:
            refuse(list(found.values()))
            raise UserError(str(error)) from None
        differences = {part: text for part, text in found.items() if part not in SPACE}
        has_its_scaling = adopt(problem.objective, self.profile.scaling_of(run))
        return Rebuilt(replace(problem, space=space), differences, has_its_scaling)
