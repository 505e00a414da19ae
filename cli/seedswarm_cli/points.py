"""The points that a run has evaluated: all of them as rows, and the best of them as a model."""

from __future__ import annotations

import math
import sqlite3
import sys
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from seedswarm.errors import UserError, describe, printable
from seedswarm.hub.store import HubStore
from seedswarm.limits import FEW_PARAMETERS, SAMPLE_RANGE
from seedswarm.objectives.loading import Problem, build, by_name
from seedswarm.objectives.local import Local
from seedswarm.runs.detour import Detour
from seedswarm.runs.replay import Replay
from seedswarm.runs.seeds_file import SeedsFile
from seedswarm.runs.verify import StoredChain
from seedswarm.search import strategies
from seedswarm.search.evaluator import Evaluator
from seedswarm.search.rounds import Kind
from seedswarm.search.strategies.search import ROUNDING
from seedswarm.util.arrays import Floats
from seedswarm_coordinator.closed_rounds import ClosedRound

# A claim is borne out if the owner's machine finds the same loss, to this share of it.
CONFIRMING_SHARE = 1e-5
# So many nodes' claims are tried, each at the cost of one evaluation.
MOST_CLAIMS = 4


class _Recorder:
    """Stands in for an objective, and writes down the candidates that it is asked about."""

    def __init__(self, objective: Any) -> None:
        self.grains, self._objective = getattr(objective, "grains", None), objective
        self.cells: list[list[float]] = []

    def loss(self, params: Floats, sample: int) -> float:
        self.cells.append(list(by_name(self._objective, params).values()))
        return 0.0

    def compare(self, a: Floats, b: Floats, sample: int) -> float:
        self.cells.append([value for each in (a, b) for value in by_name(self._objective, each).values()])
        return 0.0


def rows(store: HubStore, local: Local) -> Iterator[Sequence[object]]:
    """A heading, and then a row for each evaluation that a step has used."""
    chain = StoredChain(store)
    description = chain.genesis.contents.description
    if store.note("role") != "coordinator":
        raise UserError("only the folder that `serve` uses keeps the points")
    problem = build(chain.genesis.contents, local) if description.count <= FEW_PARAMETERS else None
    names = list(by_name(problem.objective, problem.space.start)) if problem else []
    if description.compares:
        names = [f"{side}.{name}" for side in "ab" for name in names]
    yield "generation", "result" if description.compares else "loss", "node", *names
    replay = Replay(chain.genesis, problem.space) if problem else None
    for closed in map(ClosedRound.unpack, store.evaluations.rounds(0, chain.generation)):
        round = closed.round
        if replay and problem:
            replay.apply(entry.record.step for entry in store.entries(replay.generation, round.generation))
            evaluator = Evaluator(recorder := _Recorder(problem.objective), replay.parameters)
        for unit in range(round.parents if round.kind is Kind.GRADIENT else round.units):
            if not closed.nodes[unit]:
                continue
            if replay:
                recorder.cells.clear()
                evaluator.results(round, unit, replay.decoder.locate(round, unit))
            for row, loss in enumerate(closed.losses(unit).tolist()):
                yield round.generation, loss, closed.nodes[unit], *(recorder.cells[row] if replay else ())


class _Claim(NamedTuple):
    loss: float
    node: str
    closed: ClosedRound
    unit: int
    row: int


def best(store: HubStore, local: Local) -> SeedsFile:
    """The best point evaluated, if the objective repeats. Otherwise, the generation with the lowest loss."""
    chain = StoredChain(store)
    description = chain.genesis.contents.description
    if description.compares:
        print("this run has no losses, so its best is its latest generation", file=sys.stderr)
        return chain.model(chain.generation)
    rounding, measured = ROUNDING[description.dtype], store.note("best", [0, math.inf])[1]
    noisy = (description.geometry and description.geometry.noisy) or store.db.execute(
        "SELECT 2 * total(gap > ? * abs(loss)) > count(*) FROM records", [rounding]
    ).fetchone()[0]
    anchors = {member.name for member in store.members() if member.is_anchor}
    problem, doubted = None, set[str]()
    claims = [] if noisy else _claims(store, chain.generation)
    if not (noisy or claims):
        print(
            "this folder keeps no points, so its best is the generation with the lowest loss", file=sys.stderr
        )
    for claim in claims:
        if claim.loss >= measured or len(doubted) == MOST_CLAIMS:
            break
        if claim.node in doubted:
            continue
        model = _model(store, chain, claim)
        name = f"{model.head.hex()} {model.detour.pack().hex()}"
        if name == store.note("confirmed") or (claim.node in anchors and store.note("repeats")):
            return model
        problem = problem or build(chain.genesis.contents, local)
        if _is_borne_out(problem, model, claim):
            with suppress(sqlite3.OperationalError):
                store.set_notes(confirmed=name)
            return model
        doubted.add(claim.node)
    return chain.model(chain.best())


def _claims(store: HubStore, generation: int) -> list[_Claim]:
    """Each node's lowest loss in each of the best rounds, the lowest first."""
    found: dict[tuple[int, str], _Claim] = {}
    for place, closed in enumerate(map(ClosedRound.unpack, store.evaluations.lowest_rounds(generation))):
        for unit, node in enumerate(closed.nodes):
            losses = np.nan_to_num(closed.losses(unit), nan=np.inf, posinf=np.inf)
            row = int(losses.argmin())
            if node and losses[row] < (found[place, node].loss if (place, node) in found else math.inf):
                found[place, node] = _Claim(float(losses[row]), node, closed, unit, row)
    return sorted(found.values(), key=lambda claim: claim.loss)


def _model(store: HubStore, chain: StoredChain, claim: _Claim) -> SeedsFile:
    round, decoder = claim.closed.round, strategies.create_decoder(chain.genesis)
    for entry in store.entries(0, round.generation):
        decoder.advance(entry.record.step)
    detour = Detour.to(round, claim.unit, decoder.locate(round, claim.unit), claim.row, decoder.rule.noise)
    model = chain.model(round.generation)
    return replace(model, detour=detour, digest=None) if detour else model


def _is_borne_out(problem: Problem, model: SeedsFile, claim: _Claim) -> bool:
    """Evaluate a point here, on a sample that no node has seen."""
    node = printable(claim.node, 100)
    print(f"checking here the loss of {claim.loss:.6g} that {node} reported", file=sys.stderr, flush=True)
    try:
        with redirect_stdout(sys.stderr):
            loss = float(problem.objective.loss(model.parameters(problem.space), SAMPLE_RANGE))
    except Exception as error:
        print(f"that failed, so the point is passed over: {describe(error)}", file=sys.stderr)
        return False
    # An answer is a float32 difference from its round's reference.
    slack = CONFIRMING_SHARE * abs(claim.loss) + 2.0**-22 * abs(claim.loss - claim.closed.round.reference)
    if not (same := abs(loss - claim.loss) <= slack):
        print(f"this machine finds {loss:.6g}, so that node's points are passed over", file=sys.stderr)
    return same
