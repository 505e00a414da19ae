"""What a volunteer must install, besides seedswarm itself, to work for a run."""

from __future__ import annotations

from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from seedswarm.core.chain.genesis import Proposal
from seedswarm.objectives import plugins
from seedswarm.objectives.builtin import BUILT_IN, traits_of
from seedswarm.objectives.code import Code
from seedswarm.objectives.local import Local, file_and_name, is_file
from seedswarm.objectives.tab_needs import TabNeeds


def extra(run: Proposal, local: Local) -> str | None:
    """The extra of seedswarm that the objective needs, if any."""
    if is_file(run.use) and local.objective and (file := Path(file_and_name(local.objective)[0])).exists():
        return "torch" if "torch" in Code.read(file).packages else None
    return traits_of(run.use).extra(run.keys)


def in_tab(run: Proposal, local: Local) -> TabNeeds:
    """What a browser needs for the objective and the start. It can install nothing."""
    if run.use in BUILT_IN:
        needs = traits_of(run.use).in_tab(run.keys, local)
    elif local.objective:
        needs = TabNeeds.of_code(Code.read(Path(file_and_name(local.objective)[0])))
    else:
        needs = TabNeeds.lacks(f"the plug-in {run.use}")
    if local.values.get(run.start or "", "").lower().endswith(".safetensors"):
        needs |= TabNeeds.lacks("safetensors (a `start` in .npy does without)")
    return needs


def of_objective(run: Proposal, local: Local) -> list[str]:
    """Lines of a requirements file, for a built-in objective or a plug-in."""
    if run.use in BUILT_IN:
        return _of_extra(name) if (name := extra(run, local)) else []
    package = None if local.objective else plugins.find(run.use, BUILT_IN).dist
    return [f"{package.name}=={package.version}"] if package else []


def _of_extra(name: str) -> list[str]:
    return [
        str(wanted).partition(";")[0]
        for wanted in map(Requirement, metadata.requires("seedswarm") or ())
        if wanted.marker and wanted.marker.evaluate({"extra": name})
    ]


def providing(modules: Iterable[str]) -> dict[str, str]:
    """Give a requirement line for each of `modules` that an installed package provides.

    A version's `+` suffix is left out, because other systems have other builds of it.
    """
    wanted = set(modules)
    return {
        module: f"{names[0]}=={metadata.version(names[0]).partition('+')[0]}"
        for module, names in (metadata.packages_distributions() if wanted else {}).items()
        if module in wanted
    }
