"""`serve --browser`: checks that tabs can run the objective, and gets all that they are sent ready."""

from __future__ import annotations

import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from seedswarm.children.python_child import PythonChild
from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_TAB_KIT_BYTES
from seedswarm.kits.manifest import FILES
from seedswarm.kits.pack import Packer
from seedswarm.kits.unpack import Kit
from seedswarm.network.site import Download, Site
from seedswarm.network.streams import Stream
from seedswarm.objectives import requirements
from seedswarm.objectives.local import Local
from seedswarm.runs.runfile import RunFile
from seedswarm.util import scratch, units
from seedswarm.util.tasks import in_daemon_thread
from seedswarm_cli.consent import code_first
from seedswarm_coordinator.dashboard.hosting import Tabs
from seedswarm_node.browser import bundle

# In the run's folder, since a system may clear its temporary one during a long run. Each start fills it afresh.
FOLDER = "browser"


def check(run: Proposal, local: Local) -> list[str]:
    """Raise UserError if a tab cannot run the objective. Returns the installed packages that it must be sent."""
    needs = requirements.in_tab(run, local)
    if needs.lacking:
        raise UserError(
            f"a browser lacks {' and '.join(sorted(needs.lacking))}, which this run needs. It has Python with NumPy "
            "and Gymnasium, and runs .wasm programs; serve without --browser, and have volunteers use `join`"
        )
    return sorted(needs.sent)


@dataclass(frozen=True)
class Prepared:
    """The files for tabs."""

    site: Site
    kit: Download
    kit_files: list[str]

    def tabs(self, run: RunFile, key: bytes, join: Callable[[Stream], Awaitable[None]]) -> Tabs:
        return Tabs(key, run.proposal.title, run.description, self.site, self.kit, self.kit_files, join)


async def prepare(run: RunFile, given: Path | None, run_folder: Path) -> Prepared:
    """Without a `given` kit, one is packed."""
    scratch.remove(folder := run_folder.absolute() / FOLDER)
    folder.mkdir()
    path = given or await _packed(run, folder / "run.kit")
    kit = Kit.unpack(path, folder)
    kit.check(run.proposal)
    files, sent = code_first(kit.files()), check(run.proposal, kit.local)
    if (size := sum((kit.folder / FILES / name).stat().st_size for name in files)) > MAX_TAB_KIT_BYTES:
        raise UserError(
            f"the run's files take {units.size(size)}, and a tab holds up to {units.size(MAX_TAB_KIT_BYTES)}; serve "
            "without --browser, and have volunteers use `join`"
        )
    scratch.remove(kit.folder)
    site = await in_daemon_thread(bundle.build, folder, sent)
    return Prepared(site, Download(path, kit.digest.hex(), path.stat().st_size), files)


async def _packed(run: RunFile, path: Path) -> Path:
    """Pack a kit in a child, since that builds the objective, which must not stay in the coordinator's memory."""
    child = await PythonChild.start(__name__, str(run.path), str(path), stdout=sys.stderr, stderr=None)
    try:
        status = await child.process.wait()
    finally:
        await child.end()
    if status:
        told = path.with_suffix(".error")
        cause = (
            told.read_text("utf-8") if told.exists() else f"building the objective ended with status {status}"
        )
        raise UserError(f"cannot pack the kit that tabs need: {cause}")
    return path


def _pack(run_path: Path, path: Path) -> None:
    try:
        packer = Packer(RunFile.read(run_path), run_path.parent, [])
        if packer.left_out:
            raise UserError(
                f"`{packer.left_out[0]}` names a path outside {run_path.absolute().parent}; move it in"
            )
        packer.write(path)
    except UserError as error:
        path.with_suffix(".error").write_text(str(error), "utf-8", "replace")
        sys.exit(1)


if __name__ == "__main__":
    _pack(*map(Path, sys.argv[1:]))
