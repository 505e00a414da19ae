"""The points that a run has evaluated: all of them as rows, and the best of them as a model."""

from __future__ import annotations

import math
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from seedswarm.core.chain.amendments import comparable_from
from seedswarm.core.chain.genesis import Description
from seedswarm.core.decoders.stages import StageDecoder
from seedswarm.core.errors import UserError, describe, printable
from seedswarm.core.limits import FEW_PARAMETERS, SAMPLE_RANGE
from seedswarm.objectives.loading import Problem
from seedswarm.objectives.naming import by_name
from seedswarm.objectives.scaling import without_scaling
from seedswarm.runs.building import preflight
from seedswarm.runs.rebuilding import Rebuilder
from seedswarm.search.strategies.search import ROUNDING
from seedswarm.storage.candidate_path import CandidatePath
from seedswarm.storage.seeds_file import SeedsFile
from seedswarm.storage.stored_chain import StoredChain
from seedswarm_cli.output import summaries
from seedswarm_coordinator import status
from seedswarm_coordinator.closed_rounds import ClosedRound
from seedswarm_coordinator.hub.store import HubStore
from seedswarm_coordinator.stored_points import PointReader, evaluated_units

# A claim is borne out if the owner's machine finds the same loss, to this share of it.
CONFIRMING_SHARE = 1e-5
# So many nodes' claims are tried, each at the cost of one evaluation.
MOST_CLAIMS = 4


def rows(store: HubStore, rebuilder: Rebuilder) -> Iterator[Sequence[object]]:
    """A heading, and then a row for each evaluation that a step has used."""
    chain = StoredChain(store)
    last = chain.stage_at(chain.generation)
    description = last.contents.description
    if store.note("role") != "coordinator":
        raise UserError("only the folder that `serve` uses keeps the points")
    problem = rebuilder.objective(last).problem if description.count <= FEW_PARAMETERS else None
    names = list(by_name(problem.objective, problem.space.start)) if problem else []
    if description.compares:
        names = [f"{side}.{name}" for side in "ab" for name in names]
    yield "generation", "result" if description.compares else "loss", "node", *names, "error"
    errors, reader = store.evaluations.errors(), PointReader(chain, problem.space if problem else None)
    objectives = {last.head: problem.objective} if problem else {}
    for closed in map(ClosedRound.unpack, store.evaluations.rounds(0, chain.generation)):
        stage = chain.stage_at(closed.round.generation)
        if problem and stage.head not in objectives:
            # An earlier stage's keys may give the numbers another meaning, if today's code still takes them.
            objectives[stage.head] = rebuilder.objective(stage).problem.objective
        objective = objectives.get(stage.head)
        for point in reader.points(closed, evaluated_units(closed), getattr(objective, "grains", None)):
            cells = [value for side in point.sides for value in by_name(objective, side).values()]
            yield closed.round.generation, point.loss, point.node, *cells, point.error(errors)


class _Claim(NamedTuple):
    loss: float
    node: str
    closed: ClosedRound
    unit: int
    row: int


def _note(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def best(store: HubStore, rebuilder: Rebuilder) -> SeedsFile:
    """The best point evaluated, if the objective repeats. Under noise that is luck, so the latest parameters."""
    chain = StoredChain(store)
    stage, first = chain.stage_at(chain.generation), comparable_from(chain.genesis, chain.amendments)
    description = stage.contents.description
    if description.compares:
        _note("this run has no losses, so its best is its latest generation")
        return chain.model(chain.generation)
    if _is_noisy(store, description, first):
        measured = status.summary(store, live=False)["best"]
        loss = "`seedswarm evaluate` measures their loss on fresh samples"
        if measured and measured["samples"] > 1:
            loss = f"Their loss is {summaries.mean_loss(measured)}"
        _note(f"The loss is noisy, so the best estimate is the latest parameters. {loss}.")
        return chain.model(chain.generation)
    lowest = (store.note("best") or [0, math.inf])[1]
    anchors = {member.name for member in store.members() if member.is_anchor}
    rebuilt, doubted = None, set[str]()
    if not (claims := _claims(store, first, chain.generation)):
        _note("this folder keeps no points, so its best is the generation with the lowest loss")
    for claim in claims:
        if claim.loss >= lowest or len(doubted) == MOST_CLAIMS:
            break
        if claim.node in doubted:
            continue
        model = _model(chain, claim)
        name = f"{model.head.hex()} {model.candidate_path.pack().hex()}"
        if name == store.note("confirmed") or (claim.node in anchors and store.note("repeats")):
            return model
        if not rebuilt:
            rebuilt = rebuilder.objective(stage)
            if not rebuilt.differences:
                preflight(rebuilt.problem, stage.contents)
        if rebuilt.differences:
            changed = " and ".join(rebuilt.differences.values())
            _note(f"{changed} changed, so volunteers' points cannot be checked, and are passed over")
            break
        if _is_borne_out(rebuilt.problem, model, claim, lowest):
            with suppress(sqlite3.OperationalError):
                store.set_notes(confirmed=name)
            return model
        doubted.add(claim.node)
    return chain.model(chain.best())


def _is_noisy(store: HubStore, description: Description, first: int) -> bool:
    """Whether the loss depends on the sample. A folder that lacks the note shows it in its chain."""
    query = "SELECT 1 FROM records WHERE generation > ? AND gap > ? * abs(loss)"
    return bool(
        store.note("noisy")
        or (description.geometry and description.geometry.noisy)
        or store.db.execute(query, [first, ROUNDING[description.dtype]]).fetchone()
    )


def _claims(store: HubStore, first: int, last: int) -> list[_Claim]:
    """Each node's lowest loss in each of the best rounds, the lowest first."""
    found: dict[tuple[int, str], _Claim] = {}
    for place, closed in enumerate(map(ClosedRound.unpack, store.evaluations.lowest_rounds(first, last))):
        for unit, node in enumerate(closed.nodes):
            losses = np.nan_to_num(closed.losses(unit), nan=np.inf, posinf=np.inf)
            row = int(losses.argmin())
            if node and losses[row] < (found[place, node].loss if (place, node) in found else math.inf):
                found[place, node] = _Claim(float(losses[row]), node, closed, unit, row)
    return sorted(found.values(), key=lambda claim: claim.loss)


def _model(chain: StoredChain, claim: _Claim) -> SeedsFile:
    round, stages = claim.closed.round, StageDecoder(chain.genesis)
    for step in chain.steps(0, round.generation):
        stages.advance(step)
    coordinates = stages.decoder.locate(round, claim.unit)
    candidate_path = CandidatePath.to(round, claim.unit, coordinates, claim.row, stages.decoder.rule.noise)
    model = chain.model(round.generation)
    return replace(model, candidate_path=candidate_path, digest=None) if candidate_path else model


def _is_borne_out(problem: Problem, model: SeedsFile, claim: _Claim, lowest: float) -> bool:
    """Evaluate a point here, on a sample that no node has seen. It must beat the `lowest` that an anchor found."""
    node = printable(claim.node, 100)
    _note(f"checking here the loss of {claim.loss:.6g} that {node} reported")
    try:
        with redirect_stdout(sys.stderr):
            parameters = without_scaling(
                problem.objective, problem.description, model.parameters(problem.space)
            )
            loss = float(problem.objective.loss(parameters, SAMPLE_RANGE))
    except Exception as error:
        _note(f"that failed, so the point is passed over: {describe(error)}")
        return False
    # An answer is a float32 difference from its round's reference.
    slack = CONFIRMING_SHARE * abs(claim.loss) + 2.0**-22 * abs(claim.loss - claim.closed.round.reference)
    if not (same := abs(loss - claim.loss) <= slack and loss < lowest):
        _note(f"this machine finds {loss:.6g}, so that node's points are passed over")
    return same
