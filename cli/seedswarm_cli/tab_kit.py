"""Makes the kit for tabs. A child process does that, since the objective must not stay in the coordinator's memory."""

from __future__ import annotations

import shutil
import sys
import zipfile
from pathlib import Path

import numpy as np

from seedswarm.children.python_child import PythonChild
from seedswarm.core.errors import UserError
from seedswarm.core.history.outlines import vectors_of
from seedswarm.core.limits import MAX_TAB_SPACE_BYTES
from seedswarm.kits.confinement import Permissions
from seedswarm.kits.manifest import SPACE
from seedswarm.kits.own_kits import digest_of
from seedswarm.kits.pack import Packer, undated
from seedswarm.objectives.builtin import ranges_of
from seedswarm.runs.runfile import RunFile
from seedswarm.sandbox.confined import obstacle
from seedswarm_cli.kits import try_confined

_TRY = "try"


async def make(run: RunFile, given: Path | None, path: Path, tries: bool) -> None:
    """Write a kit to `path`: a copy of the `given` one, or else a new one. With `tries`, new code is first tried."""
    (told := _error_file(path)).unlink(missing_ok=True)
    words = str(run.path), str(given or ""), str(path), _TRY if tries else ""
    child = await PythonChild.start(__name__, *words, stdout=sys.stderr, stderr=None)
    try:
        status = await child.process.wait()
    finally:
        await child.end()
    if status:
        cause = (
            told.read_text("utf-8") if told.exists() else f"building the objective ended with status {status}"
        )
        raise UserError(f"cannot make the kit that tabs need: {cause}")


def _make(run_path: Path, given: Path | None, path: Path, tries: bool) -> None:
    run, draft = RunFile.read(run_path), path.with_suffix(".draft")
    packer = Packer(run, run_path.parent, [])
    if given:
        shutil.copyfile(given, draft)
    elif packer.left_out:
        raise UserError(
            f"`{packer.left_out[0]}` names a path outside {run_path.absolute().parent}; move it in"
        )
    else:
        # A tab installs nothing, and the owner's file may name a private index.
        packer.requirements = b""
        packer.write(draft)
    _add_space(draft, run, packer)
    is_new = not path.exists() or digest_of(path) != digest_of(draft)
    if tries and is_new and run.local.objective and not given and not obstacle():
        advice = "If it reads files that no key names, run `seedswarm pack --include PATH`, and serve that with --kit"
        try_confined(draft, packer, run, Permissions(), advice)
    draft.replace(path)


def _add_space(kit: Path, run: RunFile, packer: Packer) -> None:
    """Add the start and the bounds if they may come from `exp` or the like, whose last bits differ in a browser."""
    vectors = vectors_of(packer.problem.space)
    is_small = sum(vector.nbytes for vector in vectors) <= MAX_TAB_SPACE_BYTES
    if is_small and (run.local.objective or ranges_of(run.proposal)):
        if not zipfile.is_zipfile(kit):
            raise UserError("--kit names no kit from `seedswarm pack`")
        with zipfile.ZipFile(kit, "a") as archive, archive.open(undated(SPACE), "w") as file:
            np.save(file, np.array(vectors))


def _error_file(kit: Path) -> Path:
    return kit.with_suffix(".error")


def main() -> None:
    run_path, given, path, option = sys.argv[1:]
    try:
        _make(Path(run_path), Path(given) if given else None, Path(path), option == _TRY)
    except (UserError, OSError) as error:
        _error_file(Path(path)).write_text(str(error), "utf-8", "replace")
        sys.exit(1)


if __name__ == "__main__":
    main()
