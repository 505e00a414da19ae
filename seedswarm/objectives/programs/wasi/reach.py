"""Refuses a model whose files a guest could not reach, since it sees nothing outside its private folder."""

from __future__ import annotations

import os
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.objectives.programs.model_files import ModelFiles, depth_of


def guest_words(model: ModelFiles) -> list[str]:
    """The command line as a guest gets it, with nothing of this machine's paths. Raises UserError."""
    names = {str(file.path): name for name, file in model.copied.items()}
    arguments = [names.get(word, word) for word in model.line.arguments]
    outside = [name for name in sorted({*model.copied, *model.folders}) if depth_of(name)]
    outside += [str(file.path) for file in model.elsewhere.values() if file is not model.module]
    # Unlike Path's, this takes a word that is too long for a name.
    outside += [word for word in arguments if Path(word).anchor and os.path.isfile(word)]  # noqa: PTH113
    if outside:
        raise UserError(
            f"a WebAssembly program sees only its private folder, and so not {outside[0]}; move that below "
            f"{model.folder}, and name it by its path from there"
        )
    return [model.line.executable.name, *arguments]
