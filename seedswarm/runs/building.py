"""Builds a run's objective and its space on this machine, and refuses one that is not the run's."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pydantic import ValidationError

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Contents, Description, Proposal
from seedswarm.core.errors import UserError, describe, explain
from seedswarm.core.history.outlines import space_from
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives import loading, surveying
from seedswarm.objectives.builtin import traits_of
from seedswarm.objectives.compare import SPACE, refuse
from seedswarm.objectives.loading import Problem
from seedswarm.objectives.local import Local
from seedswarm.objectives.scaling import adopt_given
from seedswarm.runs import start
from seedswarm.upgrade.objectives import code_digest_as_stored, keys_as_stored, make_as_stored


def build(
    proposal: Proposal,
    local: Local,
    profile: Profile | None = None,
    is_first: bool = True,
    owners_space: Sequence[Floats] = (),
) -> Problem:
    """Build the objective. Given a genesis's contents, also refuse one that differs from the run's.

    Of a node's workers, only the one that `is_first` has the objective check that it can work. The
    vectors of the `owners_space` take the place of this machine's, whose NumPy may round otherwise.
    """
    if isinstance(proposal, Contents):
        problem = _build_as_run(proposal, local, profile or Profile(), owners_space)
    else:
        problem = build_unchecked(proposal, local)
    if is_first:
        preflight(problem, proposal)
    return (
        problem if isinstance(proposal, Contents) else problem.with_residuals(_residuals(problem, proposal))
    )


def _residuals(problem: Problem, proposal: Proposal) -> int:
    """How many residuals a new stage has. Counting takes an evaluation, unless no file has changed since the last."""
    files = {part: digest for part, digest in problem.description.digests.items() if part not in SPACE}
    if proposal.residuals_before is not None and files.items() <= proposal.digests_before.items():
        return proposal.residuals_before
    return traits_of(proposal.use).count_residuals(problem.objective, problem.space)


def preflight(problem: Problem, proposal: Proposal) -> None:
    """Raise UserError if the objective finds that it could give wrong losses."""
    traits_of(proposal.use).preflight(problem.objective, problem.space.start, loading.known_digests(proposal))


def _build_as_run(
    proposal: Contents, local: Local, theirs: Profile, owners_space: Sequence[Floats]
) -> Problem:
    run = proposal.description
    try:
        problem = build_unchecked(proposal, local)
    except UserError:
        # Other code may well fail with the run's keys, but it is the cause.
        digest = partial(code_digest_as_stored, run.digests)
        refuse(surveying.code_differences(proposal, theirs, local, digest))
        raise
    if owners_space:
        problem = _in_space(problem, owners_space, run)
    if problem.description.digests != run.digests:
        surveying.survey(problem, proposal, local).check(run, theirs)
    return problem


def _in_space(problem: Problem, vectors: Sequence[Floats], run: Description) -> Problem:
    """The problem with another start and other bounds, if those are the run's."""
    with suppress(ValueError):
        space = space_from(vectors, run)
        digests = problem.description.digests | space.digests()
        return replace(
            problem, space=space, description=problem.description.model_copy(update={"digests": digests})
        )
    return problem


def build_unchecked(proposal: Proposal, local: Local, starts_inside: bool = True) -> Problem:
    try:
        known = loading.known_digests(proposal)
        make = partial(make_as_stored, proposal.use, known)
        digest = partial(code_digest_as_stored, known)
        objective, keys, digests = loading.construct(keys_as_stored(proposal, known), local, make, digest)
        begin, is_scaled = None, adopt_given(objective, proposal)
        if proposal.start:
            begin = partial(start.read, local.named(proposal.start).path(), objective, proposal, is_scaled)
        founding = not isinstance(proposal, Contents)
        inside = starts_inside and not proposal.amended
        problem = loading.inspect_objective(objective, proposal.seed, keys, digests, founding, inside, begin)
        return problem.with_residuals(proposal.description.residuals if isinstance(proposal, Contents) else 0)
    except ValidationError as error:
        raise explain(error, "objective") from None
    except UserError:
        raise
    except (Exception, SystemExit) as error:
        raise UserError(f"the objective could not be built: {describe(error)}") from error
