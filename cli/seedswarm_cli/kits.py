"""`seedswarm pack`, and the owner's checks of a kit that is about to be sent or served."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.kits import jobs, own_kits, trial
from seedswarm.kits.confinement import Confinement, Permissions
from seedswarm.kits.manifest import leaves_folder
from seedswarm.kits.pack import Packer
from seedswarm.kits.unpack import Kit
from seedswarm.objectives.local import Local
from seedswarm.objectives.programs.command_line import possible_paths
from seedswarm.runs.building import build, preflight
from seedswarm.runs.runfile import RunFile
from seedswarm.sandbox.confined import obstacle
from seedswarm.storage.stored_chain import stored_profile
from seedswarm.util import units
from seedswarm_cli.consent import listed
from seedswarm_cli.output import terminal
from seedswarm_coordinator.hub.store import HubStore

_ADVICE = "Mend that, or give `pack` the option that volunteers will need"


def pack(run_path: Path, output: Path, includes: list[Path], permissions: Permissions) -> None:
    if output.exists() and output.suffix.lower() not in (".kit", ".zip"):
        raise UserError(f"{output} exists, and is no kit; choose a name that ends in .kit")
    untried = "you gave --unconfined" if permissions.unconfined else obstacle()
    with redirect_stdout(sys.stderr):
        packer = Packer(run := RunFile.read(run_path), run_path.parent, includes)
        preflight(packer.problem, run.proposal)
        packer.write(
            output, lambda draft: None if untried else try_confined(draft, packer, run, permissions, _ADVICE)
        )
    verdict = (
        f"It was not tried in a sandbox: {untried}." if untried else "It was tried in a volunteer's sandbox."
    )
    own_kits.remember(output, permissions)
    values = [word for key in packer.left_out for word in ("--set", f"{key}={key.upper()}")]
    print(
        f"wrote {output}: {units.size(output.stat().st_size)}",
        *listed(sorted(packer.files)),
        verdict,
        sep="\n",
    )
    for key in packer.left_out:
        print(f"`{key}` names a path outside {run_path.absolute().parent}, so volunteers give their own.")
    line = terminal.command(
        "seedswarm", "join", "INVITE", "--kit", output.name, *values, *permissions.options()
    )
    print(f"Send it to volunteers, or put it at a URL. They join with:\n\n  {line}")


def try_confined(path: Path, packer: Packer, run: RunFile, permissions: Permissions, advice: str) -> None:
    """Raise UserError, ending in `advice`, if a kit does not work as a volunteer would run it."""
    with _unpacked(path) as kit:
        local = trial.as_volunteer(kit, run.local, packer.left_out)
        if warning := trial.check(Confinement(local, permissions), run.proposal, packer.problem, advice):
            terminal.warn(warning)


def warn_if_unfit(path: Path, store: HubStore, builds: bool = True) -> None:
    """Tell the owner if volunteers would be refused with a kit. Its code is run only if it is the run's own."""
    stage, profile = store.stage(), stored_profile(store)
    assert stage
    run, own = stage.contents, Local(**store.note("local", {}))
    # Volunteers give their own values for keys that name paths outside the run's folder.
    outside = [
        key
        for key in run.description.local
        if any(map(leaves_folder, possible_paths(own.values.get(key, ""))))
    ]
    try:
        with _unpacked(path) as kit, redirect_stdout(sys.stderr):
            kit.check(run, profile)
            local, needs = trial.as_volunteer(kit, own, outside), own_kits.needs_of(path)
            if builds and (needs.unconfined or obstacle()):
                build(run, local, profile)
            elif builds:
                policy = Confinement(local, needs).policy(run.use)
                with jobs.running(policy, build, run, local, profile) as job:
                    job.succeed()
    except UserError as error:
        terminal.warn(f"a node that joins with {path} here would stop: {error}")


@contextmanager
def _unpacked(path: Path) -> Iterator[Kit]:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        yield Kit.unpack(path, Path(home))
