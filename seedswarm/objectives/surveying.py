"""Takes the profile of an objective that this machine has built."""

from __future__ import annotations

import sys
from contextlib import suppress
from pathlib import Path

from seedswarm.chain.genesis import Contents, Description, Proposal
from seedswarm.errors import UserError, printable
from seedswarm.objectives.code import Code
from seedswarm.objectives.compare import Survey
from seedswarm.objectives.loading import BUILT_IN, Problem
from seedswarm.objectives.local import Local, Named, is_file
from seedswarm.objectives.outlines import outline
from seedswarm.objectives.profile import COMPILED_FILES, MODEL_FILES, Profile
from seedswarm.objectives.programs.command_line import CommandLine
from seedswarm.objectives.programs.model_files import ModelFiles
from seedswarm.util.files import digest_path, has_explorer_files

# Built-in objectives leave their start to these.
_MODEL_LIBRARIES = {"torch", "transformers", "peft"}


def survey(problem: Problem, proposal: Proposal, local: Local) -> Survey:
    description, libraries = problem.description, set(_MODEL_LIBRARIES)
    digests, texts, tidied, files = description.digests, {}, {}, {}
    sources = _sources(description, local)
    for key in description.local:
        part = "start" if key == proposal.start else key
        if part not in digests or key in getattr(problem.objective, "named", ()):
            continue
        path = local.named(key).path()
        files[part] = path.name
        if path.suffix == ".py":
            sources[part] = Code.read(path), ""
        elif part != "start":
            texts[digests[part]] = digest_path(path, as_text=True)
            if has_explorer_files(path):
                tidied[digest_path(path, explorer_files=True)] = digest_path(path)
    code = {digests[part]: source.fingerprints(name) for part, (source, name) in sources.items()}
    if proposal.use in BUILT_IN and hasattr(problem.objective, "fingerprints"):
        code |= problem.objective.fingerprints()
    files |= {part: source.path.name for part, (source, _) in sources.items()}
    if "code" in sources:
        libraries |= {"numpy", *sources["code"][0].packages}
    versions = {
        name: str(getattr(sys.modules[name], "__version__", "")) for name in libraries & sys.modules.keys()
    }
    # The start leaves this machine only for an amendment, which may need the parameters of a small problem.
    outlines = outline(problem.space, description, proposal.amended and not isinstance(proposal, Contents))
    profile = Profile(
        code=code,
        texts=texts,
        tidied=tidied,
        versions={digests["start"]: versions} if versions else {},
        outlines=outlines,
    )
    return Survey(description, profile, files, local.owner)


def code_differences(run: Description, theirs: Profile, local: Local, with_builds: bool = False) -> list[str]:
    """How the objective's own file, its reward's or its program's differ from a run's, found without running them.

    `with_builds`, a compiled file counts too, if it is for the owner's system and yet not the owner's.
    """
    digests, code, files = dict(run.digests), {}, {}
    for part, (source, name) in _sources(run, local).items():
        digests[part], files[part] = source.digest(name), source.path.name
        code[digests[part]] = source.fingerprints(name)
    builds: list[str] = []
    if MODEL_FILES in digests and (model := _model_files(run, local)):
        digests[MODEL_FILES] = model.digests()[MODEL_FILES]
        code |= model.fingerprints()
        if with_builds and (
            names := model.other_builds(theirs.code.get(digests.get(COMPILED_FILES, ""), {}))
        ):
            builds.append(f"the program's build ({printable(', '.join(names), 200)})")
    found = Survey(run.model_copy(update={"digests": digests}), Profile(code=code), files)
    return [*found.differences(run, theirs).values(), *builds]


def _model_files(run: Description, local: Local) -> ModelFiles | None:
    """A program's files as `local` names them. None if they cannot be listed, which building will explain."""
    named = {key: local.named(key) for key in run.local if key in local.values}
    with suppress(UserError):
        if "program" in named:
            return ModelFiles(CommandLine.read(named["program"]), named.get("files"), named.get("source"))
    return None


def _sources(description: Description, local: Local) -> dict[str, tuple[Code, str]]:
    """The code behind each digest that comes from a `file.py:name`, and that name."""
    named = {"code": Named(local.objective, Path())} if local.objective else {}
    if "code" not in description.digests and is_file(local.values.get("reward", "")):
        named["reward"] = local.named("reward")
    places = {part: value.code() for part, value in named.items() if part in description.digests}
    return {part: (Code.read(file), name) for part, (file, name) in places.items()}
