"""The built-in objectives. A new one is a module or a folder here, and a line in `BUILT_IN`. Nothing else names it."""

from seedswarm.core.chain.genesis import Contents, Proposal
from seedswarm.core.limits import MAX_METRICS
from seedswarm.objectives.builtin.causal_lm import CausalLMTraits
from seedswarm.objectives.builtin.command import CommandTraits
from seedswarm.objectives.builtin.gym import GymTraits
from seedswarm.objectives.builtin.supervised import SupervisedTraits
from seedswarm.objectives.ranges import Ranges
from seedswarm.objectives.traits import Traits

BUILT_IN = {
    "gym": GymTraits("gym.objective:Gym"),
    "classify": SupervisedTraits("supervised.classify:Classify"),
    "regress": SupervisedTraits("supervised.regress:Regress"),
    "command": CommandTraits("command.objective:Command"),
    "causal_lm": CausalLMTraits("causal_lm.objective:CausalLM"),
    "sphere": Traits("functions:Sphere", waits=True),
    "ellipsoid": Traits("functions:Ellipsoid", waits=True),
    "rosenbrock": Traits("functions:Rosenbrock", waits=True),
    "rastrigin": Traits("functions:Rastrigin", waits=True),
    "ackley": Traits("functions:Ackley", waits=True),
}


def traits_of(use: str) -> Traits:
    return BUILT_IN.get(use, Traits())


def ranges_of(run: Proposal) -> Ranges | None:
    return traits_of(run.use).ranges(run.keys)


def has_readable_values(stage: Contents) -> bool:
    """Whether a person could read a run's parameters one by one: they are few, and are not a network's weights."""
    return stage.description.count <= MAX_METRICS and not traits_of(stage.use).has_weights
