"""What a volunteer must install, besides seedswarm itself, to work for a run."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from seedswarm.genesis import Proposal
from seedswarm.objectives import plugins
from seedswarm.objectives.code import Code
from seedswarm.objectives.loading import BUILT_IN
from seedswarm.objectives.local import Local

_PACKAGES = {
    "digits": ["scikit-learn"],
    "tables": ["pandas", "pyarrow"],
    "torch": ["torch"],
    "lm": ["torch", "transformers"],
    "mujoco": ["mujoco", "imageio"],
}


def extra(run: Proposal, local: Local) -> str | None:
    use, keys = run.use, run.keys
    if use in ("classify", "regress"):
        return "digits" if "dataset" in keys else "tables" if "target" in keys else None
    if use == "gym":
        import gymnasium

        spec = gymnasium.registry.get(str(keys.get("env")))
        return "mujoco" if spec and str(spec.entry_point).startswith("gymnasium.envs.mujoco") else None
    if local.objective and (file := Path(local.objective.rpartition(":")[0])).exists():
        return "torch" if "torch" in Code.read(file).packages else None
    return "lm" if use == "causal_lm" else None


def of_objective(run: Proposal, local: Local) -> list[str]:
    """Lines of a requirements file, for a built-in objective or a plug-in."""
    if run.use in BUILT_IN:
        return _PACKAGES.get(extra(run, local) or "", [])
    package = None if local.objective else plugins.find(run.use, BUILT_IN).dist
    return [f"{package.name}=={package.version}"] if package else []


def providing(modules: Iterable[str]) -> dict[str, str]:
    """A line for each module that a package here provides. Other systems have other builds of a version."""
    wanted = set(modules)
    return {
        module: f"{names[0]}=={metadata.version(names[0]).partition('+')[0]}"
        for module, names in (metadata.packages_distributions() if wanted else {}).items()
        if module in wanted
    }
