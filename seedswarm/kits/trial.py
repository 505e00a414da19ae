"""Tries a kit as a volunteer would run it, so that its owner is the first to meet a refusal."""

from __future__ import annotations

import math
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import UserError, describe
from seedswarm.kits import jobs
from seedswarm.kits.confinement import Confinement
from seedswarm.kits.manifest import FILES
from seedswarm.kits.unpack import Kit
from seedswarm.objectives.loading import Problem
from seedswarm.objectives.local import KIT_FOLDER, Local
from seedswarm.runs.building import build_unchecked
from seedswarm.sandbox.policy import Policy
from seedswarm.sandbox.refusals import Action, Refusal, in_words, suspects

# Two losses that differ by less than this share are the same. A worker may use other threads than the owner does.
SAME_SHARE = 1e-5
_LOSS_FILE = "loss"
_DIFFERENCES = (
    "confined code reads only the kit, seedswarm's Python and the system's software. It has an empty HOME, no "
    "terminal, and none of your environment variables"
)


def as_volunteer(kit: Kit, owners: Local, left_out: list[str]) -> Local:
    """What a volunteer names: the kit, and the owner's own values for the keys that it leaves out."""
    values, folders = ({key: table[key] for key in left_out} for table in (owners.values, owners.folders))
    own = Local(None, values, folders | ({KIT_FOLDER: str(kit.folder / FILES)} if values else {}))
    return own.updated(kit.manifest.objective, kit.manifest.values, kit.folder / FILES)


def check(confinement: Confinement, proposal: Proposal, problem: Problem, advice: str) -> str:
    """Raise UserError if the sandbox gives the start another loss than the owner's `problem`. Returns any warning."""
    policy = confinement.policy(proposal.use)
    with jobs.running(policy, _save_loss, proposal, confinement.local) as job:
        confined = math.nan
        if not job.error:
            with job.open(_LOSS_FILE) as file:
                confined = float(file.read(100))
    # An objective that fails at its start, or does not repeat, says nothing about the sandbox.
    if not math.isfinite(own := _own_loss(problem)) or _are_same(own, confined):
        return job.ignored_refusals()
    if job.error:
        fault = f"fails: {job.error}"
    elif math.isfinite(confined) and not _are_same(own, _own_loss(problem)):
        return job.ignored_refusals()
    else:
        fault = f"gives a loss of {confined:.6g}, where your own files give {own:.6g}"
    cause = in_words(suspects(job.refusals, job.error)) or _DIFFERENCES + _other_python(policy)
    raise UserError(f"run as a volunteer would run it, the kit {fault}; {cause}. {advice}")


def _other_python(policy: Policy) -> str:
    """The end of a message, if a sandbox has seedswarm's `python3` in place of the owner's usual one."""
    usual = shutil.which("python3")
    if not usual or usual == shutil.which("python3", path=policy.environment["PATH"]):
        return ""
    return f". Its python3 is not {usual} ({Refusal(Action.READ, usual).remedy} would allow that)"


def _are_same(one: float, other: float) -> bool:
    return math.isclose(one, other, rel_tol=SAME_SHARE)


def _loss_at_start(problem: Problem) -> float:
    objective, start = problem.objective, problem.space.start.copy()
    problem.space.clip(start)
    try:
        return float(
            objective.compare(start, start.copy(), 0)
            if problem.description.compares
            else objective.loss(start, 0)
        )
    except (Exception, SystemExit) as error:
        raise UserError(describe(error)) from None


def _own_loss(problem: Problem) -> float:
    # As in a worker, what the objective writes by a relative path must not land among the owner's files.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, chdir(folder):
        try:
            return _loss_at_start(problem)
        except UserError:
            return math.nan


def _save_loss(proposal: Proposal, local: Local) -> None:
    output = Path(_LOSS_FILE).absolute()
    output.write_text(repr(_loss_at_start(build_unchecked(proposal, local, starts_inside=False))))
