"""Makes an anchor's report: the objective's figures, the parameters by name, and the details for the run's page."""

from __future__ import annotations

from collections.abc import Callable

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Contents
from seedswarm.core.errors import UserError
from seedswarm.core.wire.reported import Reported
from seedswarm.objectives.details import details_of
from seedswarm.objectives.loading import Problem, report
from seedswarm.objectives.naming import NamedValues, named_values


def make_report(problem: Problem, stage: Contents, parameters: Callable[[], Floats]) -> Reported:
    """Report on some parameters. If the objective's `report` fails, the values and the details are still given.

    The objective may overwrite its parameters, so each part reads them afresh. For a large model that is a long copy,
    so a part reads them only if it needs them.
    """
    named, figures, cause = NamedValues(), {}, ""
    try:
        named = named_values(problem, parameters)
        figures = report(problem.objective, parameters())
    except UserError as error:
        cause = str(error)
    return Reported(
        figures, named.values, named.slopes, cause, details=details_of(problem, stage, parameters)
    )
