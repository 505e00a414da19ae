"""Takes the profile of an objective that this machine has built."""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path

from seedswarm.core.chain.genesis import Contents, Description, Proposal
from seedswarm.core.errors import printable
from seedswarm.core.history.outlines import outline
from seedswarm.core.wire.profile import Profile
from seedswarm.objectives.builtin import traits_of
from seedswarm.objectives.code import Code
from seedswarm.objectives.compare import COMPILED_FILES, DATA, MODEL_FILES, Survey
from seedswarm.objectives.loading import CodeDigest, Problem, code_places
from seedswarm.objectives.local import Local
from seedswarm.util.files import digest_path

# Built-in objectives leave their start to these.
_MODEL_LIBRARIES = {"torch", "transformers", "peft"}


def survey(problem: Problem, proposal: Proposal, local: Local) -> Survey:
    description, libraries = problem.description, set(_MODEL_LIBRARIES)
    digests, texts, files, traits = description.digests, {}, {}, traits_of(proposal.use)
    sources = _sources(proposal.use, description, local, Code.as_run)
    for key in description.local:
        part = "start" if key == proposal.start else key
        if part not in digests or part in sources or key in getattr(problem.objective, "named", ()):
            continue
        path = local.named(key).path()
        files[part] = path.name
        if path.suffix == ".py":
            sources[part] = Code.read(path), ""
        elif part != "start":
            texts[digests[part]] = digest_path(path, as_text=True)
    code = {digests[part]: source.fingerprints(name) for part, (source, name) in sources.items()}
    code |= traits.fingerprints(problem.objective)
    files |= {part: source.path.name for part, (source, _) in sources.items()}
    if "code" in sources:
        libraries |= {"numpy", *sources["code"][0].packages}
    versions = {
        name: str(getattr(sys.modules[name], "__version__", "")) for name in libraries & sys.modules.keys()
    }
    # The start leaves this machine only for an amendment, which may need the parameters of a small problem.
    outlines = outline(problem.space, description, proposal.amended and not isinstance(proposal, Contents))
    by_start = {digests["start"]: versions} if versions else {}
    scaling = description.scaling
    scalings = (
        {digests[DATA]: scaling} if scaling and DATA in digests and scaling != proposal.given_scaling else {}
    )
    profile = Profile(code=code, texts=texts, versions=by_start, outlines=outlines, scalings=scalings)
    return Survey(description, profile, files, local.owner)


def code_differences(
    stage: Contents, theirs: Profile, local: Local, digest: CodeDigest, with_builds: bool = False
) -> list[str]:
    """How the objective's code or its program's files differ from a run's, found without running them.

    `with_builds`, a compiled file counts too, if it is for the owner's system and yet not the owner's.
    """
    run, traits = stage.description, traits_of(stage.use)
    digests, code, files = dict(run.digests), {}, {}
    for part, (source, name) in _sources(stage.use, run, local, Code.read).items():
        digests[part], files[part] = digest(part, source, name), source.path.name
        code[digests[part]] = source.fingerprints(name)
    builds: list[str] = []
    if MODEL_FILES in digests and (model := traits.model_files(run, local)):
        digests[MODEL_FILES] = model.digests()[MODEL_FILES]
        code |= model.fingerprints()
        their_builds = theirs.code.get(digests.get(COMPILED_FILES, ""), {})
        if with_builds and (names := model.other_builds(their_builds)):
            builds.append(f"the program's build ({printable(', '.join(names), 200)})")
    found = Survey(run.model_copy(update={"digests": digests}), Profile(code=code), files)
    return [*found.differences(run, theirs).values(), *builds]


def _sources(
    use: str, description: Description, local: Local, read: Callable[[Path], Code]
) -> dict[str, tuple[Code, str]]:
    """The user's code behind each digest that comes from some, and the name in it."""
    places = code_places(use, local)
    return {part: (read(file), name) for part, (file, name) in places.items() if part in description.digests}
