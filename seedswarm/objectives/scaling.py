"""The scaling of a built-in objective's inputs, which must stay with the parameters that were learnt on it."""

from __future__ import annotations

import hashlib
from abc import ABC, abstractmethod
from contextlib import suppress

import numpy as np

from seedswarm.core.arrays import Floats
from seedswarm.core.chain.genesis import Contents, Description, Proposal, Scaling
from seedswarm.core.limits import MAX_SCALING_VALUES


class ScalesInputs(ABC):
    """An objective that measures its inputs to scale them, and can be given another scaling in place of its own."""

    renews_scaling = False
    """Whether it has `renewed_scaling(params, sample)`, which an anchor calls as the run goes."""

    @abstractmethod
    def scaled_inputs(self) -> object:
        """What its scaling stands for. A scaling suits every objective for which this has the same `repr`."""

    @abstractmethod
    def scaling(self) -> Floats:
        """The values in use. There are none if it scales nothing."""

    @abstractmethod
    def rescale(self, values: Floats) -> None:
        """Use these values from now on. Raises ValueError if they cannot be for its inputs."""

    def check_inherited(self) -> None:  # noqa: B027
        """Raise UserError if a new stage could not learn with the scaling that it was given."""


def scaling_of(objective: object) -> Scaling | None:
    """An objective's scaling as a genesis holds it. None if it has none, or one that is too long."""
    if (
        not isinstance(objective, ScalesInputs)
        or not 0 < len(values := objective.scaling()) <= MAX_SCALING_VALUES
    ):
        return None
    return Scaling(values=values.tolist(), inputs=_inputs_digest(objective), renewed=objective.renews_scaling)


def adopt(objective: object, scaling: Scaling | None) -> bool:
    """Give an objective a scaling, if that is for the same inputs. Returns whether it is."""
    if not (scaling and isinstance(objective, ScalesInputs) and scaling.inputs == _inputs_digest(objective)):
        return False
    objective.rescale(np.array(scaling.values))
    return True


def adopt_given(objective: object, proposal: Proposal) -> bool:
    """Give an objective the scaling that its stage has, or that a new stage inherits. Returns whether there is one."""
    scaling = proposal.given_scaling
    if not (scaling and isinstance(objective, ScalesInputs)):
        return False
    if not isinstance(proposal, Contents):
        if is_adopted := adopt(objective, scaling):
            objective.check_inherited()
        return is_adopted
    # A copy of the data may spell its names otherwise. The digests tell other data, and say so more plainly.
    with suppress(ValueError):
        objective.rescale(np.array(scaling.values))
    return True


def without_scaling(objective: object, description: Description, values: Floats) -> Floats:
    """The parameters among a model's values. The objective is given the renewed scaling that may follow them."""
    if isinstance(objective, ScalesInputs) and len(values) > description.count:
        objective.rescale(values[description.count :])
    return values[: description.count]


def _inputs_digest(objective: ScalesInputs) -> str:
    return hashlib.sha256(repr(objective.scaled_inputs()).encode()).hexdigest()[:16]
