"""`seedswarm init`: copies the two files beside this one."""

from __future__ import annotations

from importlib import resources
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm_cli.output.terminal import command

FILES = ("run.toml", "objective.py")


def write(folder: Path) -> None:
    for name in FILES:
        if (folder / name).exists():
            raise UserError(
                f"{folder / name} already exists; give another folder, as in `seedswarm init mine`"
            )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in FILES:
            (folder / name).write_bytes(resources.files(__name__).joinpath(name).read_bytes())
    except OSError as error:
        raise UserError(f"cannot write to {folder}: {error.strerror}") from None
    run, objective = (folder / name for name in FILES)
    print(f"Wrote {run} and {objective}. Try them as they are:\n\n  {command('seedswarm', 'simulate', run)}")
