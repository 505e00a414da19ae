"""`seedswarm pack`, and what `join --kit` asks before it runs a kit's code."""

from __future__ import annotations

import sys
import tempfile
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import UserError, printable
from seedswarm.core.wire.profile import Profile
from seedswarm.kits.manifest import FILES, leaves_folder
from seedswarm.kits.pack import Packer
from seedswarm.kits.unpack import Kit
from seedswarm.objectives.local import Local
from seedswarm.objectives.programs.command_line import possible_paths
from seedswarm.runs.building import build
from seedswarm.runs.runfile import RunFile
from seedswarm.storage.stored_chain import stored_profile
from seedswarm.util import units
from seedswarm_cli.output import terminal
from seedswarm_coordinator.hub.store import HubStore

LISTED_FILES = 20


def pack(run_path: Path, output: Path, includes: list[Path]) -> None:
    with redirect_stdout(sys.stderr):
        packer = Packer(RunFile.read(run_path), run_path.parent, includes)
    if output.exists() and output.suffix.lower() not in (".kit", ".zip"):
        raise UserError(f"{output} exists, and is no kit; choose a name that ends in .kit")
    packer.write(output)
    values = [word for key in packer.left_out for word in ("--set", f"{key}={key.upper()}")]
    print(f"wrote {output}: {units.size(output.stat().st_size)}", *_listed(sorted(packer.files)), sep="\n")
    for key in packer.left_out:
        print(f"`{key}` names a path outside {run_path.absolute().parent}, so volunteers give their own.")
    line = terminal.command("seedswarm", "join", "INVITE", "--kit", output.name, *values)
    print(f"Send it to volunteers, who join with:\n\n  {line}")


def warn_if_unfit(path: Path, store: HubStore) -> None:
    """Tell the owner if volunteers would be refused with a kit. Its code is run only if it is the run's own."""
    stage, profile = store.stage(), stored_profile(store)
    assert stage
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, redirect_stdout(sys.stderr):
        try:
            (kit := Kit.unpack(path, Path(home))).check(stage.contents, profile)
            # Volunteers give their own values for keys that name paths outside the run's folder.
            own = Local(**store.note("local", {}))
            values = {key: own.values.get(key, "") for key in stage.contents.description.local}
            outside = {
                key: text for key, text in values.items() if any(map(leaves_folder, possible_paths(text)))
            }
            local = replace(own, values=outside, owner=False)
            local = local.updated(kit.manifest.objective, kit.manifest.values, kit.folder / FILES)
            build(stage.contents, local, profile)
        except UserError as error:
            terminal.warn(f"a node that joins with {path} here would stop: {error}")


async def vet(kit: Kit, local: Local, agreed: bool, run: Proposal, profile: Profile) -> None:
    kit.check(run, profile, local)
    actions = [f"run the Python class {kit.manifest.objective}"] if kit.manifest.objective else []
    actions += [f"use `{text}` as its {key}" for key, text in kit.manifest.values.items()]
    lines = [
        f"The kit matches the run `{run.title}`. This node will run the kit's code with your rights, so it "
        "could read or change your files. Go on only if you trust whoever sent it. It will",
        *(f"  {printable(action, 5000)}" for action in actions or [f"run the objective {run.use}"]),
        f"Its files are in {kit.folder}:",
        *_listed(kit.files()),
    ]
    if missing := kit.missing_modules():
        pip = [sys.executable, "-m", "pip", "install"]
        # An environment that uv has made has no pip.
        if not find_spec("pip"):
            pip = ["uv", "pip", "install", "-p", sys.executable]
        install = terminal.command(*pip, "-r", kit.requirements)
        lines.append(
            f"It imports {', '.join(missing)}, which you lack. Read its requirements, then: {install}"
        )
    terminal.say("\n".join(lines))
    if not agreed and not await terminal.confirm("Run this code?"):
        raise UserError("the kit was not run; answer yes, or add --yes, to run it")


def _listed(files: list[str]) -> list[str]:
    """The lines that list a kit's files. Code comes first, so that no amount of data can hide it."""
    files = sorted(files, key=lambda name: not name.endswith(".py"))
    rest = [f"and {len(files) - LISTED_FILES:,} more"] if len(files) > LISTED_FILES else []
    return [f"  {printable(name, 200)}" for name in (*files[:LISTED_FILES], *rest)]
