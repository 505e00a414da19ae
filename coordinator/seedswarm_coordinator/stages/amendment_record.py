"""Makes an amendment that keeps the parameters where they are, and the earlier stages replayable."""

from __future__ import annotations

import numpy as np

from seedswarm.core.arithmetic.space import Space
from seedswarm.core.arrays import Floats
from seedswarm.core.chain.amendments import Amendment, AmendmentContents
from seedswarm.core.chain.genesis import Description, Genesis, Geometry, Scaling
from seedswarm.core.decoders.stages import StageDecoder
from seedswarm.core.errors import UserError
from seedswarm.core.history.outlines import lacking, space_of
from seedswarm.core.limits import MAX_COORDINATE
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives.builtin import ranges_of, traits_of
from seedswarm.objectives.ranges import Ranges, same_span
from seedswarm.search import strategies
from seedswarm.storage.stored_chain import StoredChain


def _how_to_begin_anew(stage: Genesis, by_name: bool = False) -> str:
    """How to go on from a run that cannot be amended. A program's .npy would hold places in the old ranges."""
    kind = ".json" if by_name or ranges_of(stage.contents) else ".npy"
    return f'export the result as {kind}, and begin a new run from it in another --dir, with start = "FILE{kind}"'


def check_parameters(old: Genesis, new: Genesis) -> None:
    """Raise UserError if the new stage has other parameters, or another start."""
    before, now = old.contents.description, new.contents.description
    old_ranges = ranges_of(old.contents)
    if (before.count, before.dtype) != (now.count, now.dtype):
        by_name = traits_of(old.contents.use).rescales_inputs(old.contents, new.contents)
        reshape = "" if by_name or old_ranges else ", once you have given it the new parameters' shape"
        raise UserError(
            f"the run has {before.count:,} {before.dtype} parameters, and the objective now {now.count:,} {now.dtype}, "
            "so the earlier stages could not be replayed; with the earlier files, "
            f"{_how_to_begin_anew(old, by_name)}{reshape}"
        )
    if before.digests["start"] != now.digests["start"] and not (old_ranges and ranges_of(new.contents)):
        raise _another_start(old)


def _another_start(old: Genesis) -> UserError:
    return UserError(
        "the starting vector has changed, so the earlier stages could not be replayed; put it back. "
        f"Then amend the run, or {_how_to_begin_anew(old)}"
    )


def amendment(chain: StoredChain, generation: int, new: Genesis, profile: Profile, changes: str) -> Amendment:
    """The amendment that follows a generation. Raises UserError if the stages before could not be replayed."""
    old, known = chain.stage_at(generation), profile.outlines
    now = new.contents.description.model_copy(update={"scaling": _scaling(chain, generation, new, profile)})
    stages = [chain.genesis, *(each.genesis for each in chain.amendments if each.generation <= generation)]
    if any(lacking(stage.contents.description, now, known) for stage in stages):
        raise UserError(
            "the bounds or scale have changed, and this folder has no copy of the old ones, so the earlier stages "
            "could not be replayed. Put them back, and serve the run once, which makes a copy unless they are too "
            f"many. Then amend it, or {_how_to_begin_anew(old)}"
        )
    needed = {digest for stage in stages for digest in stage.contents.description.digests.values()}
    ranges, old_ranges, carried = ranges_of(new.contents), ranges_of(old.contents), None
    if now.geometry or (ranges and old_ranges):
        try:
            before, space = (space_of(stage, None, None, known) for stage in (old, new))
        except ValueError as error:
            raise UserError(f"the run cannot be amended, since {error}; {_how_to_begin_anew(old)}") from None
        parameters = chain.model(generation).parameters(before)[: now.count]
        if ranges and old_ranges and ranges.spans != old_ranges.spans:
            parameters = carried = _carried(parameters, old, old_ranges, ranges, before.start != space.start)
        now = _seen_from(parameters, space, now)
    new = strategies.create_genesis(new.contents, now, strategies.read(new.contents.strategy))
    contents = AmendmentContents(
        generation=generation + 1,
        genesis=new.data.decode(),
        changes=changes,
        earlier=known.only(*needed.difference(now.digests.values())),
        parameters=None if carried is None else carried.tolist(),
    )
    try:
        return Amendment.create(contents)
    except ValueError as error:
        raise UserError(f"with the earlier stages' bounds, {error}; {_how_to_begin_anew(old)}") from None


def _scaling(chain: StoredChain, generation: int, new: Genesis, profile: Profile) -> Scaling | None:
    """The scaling that keeps the predictions as they are. None if each node will find that one for itself."""
    old = chain.stage_at(generation)
    given, found = old.contents.description.scaling, new.contents.description.scaling
    if traits_of(old.contents.use).rescales_inputs(old.contents, new.contents):
        _check_kept(profile.scaling_of(old.contents.description), found, old)
        return found
    if not (given and found and old.contents.use == new.contents.use):
        return found if found and found.renewed else None
    if not given.renewed:
        # The data is the same, though its columns may have other names.
        return found.model_copy(update={"values": given.values})
    if given.inputs != found.inputs:
        return found
    stages, began = StageDecoder(old), chain.amendment_at(generation)
    for step in chain.steps(began.generation if began else 0, generation):
        stages.advance(step)
    return found.model_copy(update={"values": stages.scaling.values.tolist()})


def _check_kept(kept: Scaling | None, found: Scaling | None, old: Genesis) -> None:
    """Raise UserError unless the objective was built on its new data with the scaling that was `kept` of the old."""
    if not (kept and found):
        raise UserError(
            "the data has changed, and this folder has no copy of how the old data was standardised, so the "
            "predictions would change. Put it back, and serve the run once with --amend, which makes a copy unless it "
            f"has over 1,000 inputs. Then amend it, or {_how_to_begin_anew(old, by_name=True)}"
        )
    if found.inputs != kept.inputs:
        raise UserError(
            "the data's columns, categories or classes are not the same, so the predictions "
            f"would change; with the earlier data, {_how_to_begin_anew(old, by_name=True)}"
        )


def _carried(places: Floats, stage: Genesis, old: Ranges, new: Ranges, starts_differ: Floats) -> Floats:
    """Keep the values of named parameters whose ranges have changed."""
    try:
        carried = new.carried(places, old)
    except ValueError as error:
        raise UserError(f"the run cannot be amended, since {error}; {_how_to_begin_anew(stage)}") from None
    if any(
        differs and same_span(one, other)
        for one, other, differs in zip(old.spans.values(), new.spans.values(), starts_differ, strict=True)
    ):
        raise _another_start(stage)
    return carried


def _seen_from(parameters: Floats, space: Space, description: Description) -> Description:
    """Move a geometry's bounds, which count from the start, to count from where the stage begins."""
    if not description.geometry:
        return description
    space.confine(origin := space.position_of(parameters))
    (low, high, _), slack = space.extents(), 4 * np.finfo(space.dtype).eps * np.abs(origin)
    low = np.clip(low - origin - slack, -MAX_COORDINATE, 0)
    high = np.clip(high - origin + slack, 0, MAX_COORDINATE)
    geometry = Geometry.read(description.geometry.model_dump() | {"low": low.tolist(), "high": high.tolist()})
    return description.model_copy(update={"geometry": geometry})
