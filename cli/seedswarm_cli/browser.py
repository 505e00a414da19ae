"""`serve --browser`: checks that tabs can run the objective, and gets all that they are sent ready."""

from __future__ import annotations

import shutil
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from seedswarm.core.chain.genesis import Proposal
from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_TAB_KIT_BYTES
from seedswarm.kits.manifest import FILES
from seedswarm.kits.unpack import Kit
from seedswarm.network.site import Download, Site
from seedswarm.network.streams import Stream
from seedswarm.objectives import requirements
from seedswarm.objectives.local import Local
from seedswarm.runs.runfile import RunFile
from seedswarm.util import scratch, units
from seedswarm.util.tasks import in_daemon_thread
from seedswarm_cli import tab_kit
from seedswarm_cli.consent import code_first, listed
from seedswarm_cli.output import terminal
from seedswarm_coordinator.dashboard.hosting import Tabs
from seedswarm_node.browser import bundle

# In the run's folder, since a system may clear its temporary one during a long run.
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


async def prepare(run: RunFile, given: Path | None, run_folder: Path, anchored: bool) -> Prepared:
    """Without a `given` kit, one is packed. With one, and no anchor here, none of the objective's code runs."""
    (folder := run_folder.absolute() / FOLDER).mkdir(exist_ok=True)
    path = folder / "run.kit"
    if given and not anchored:
        shutil.copyfile(given, path)
    else:
        await tab_kit.make(run, given, path, tries=anchored)
    kit = Kit.unpack(path, (home := scratch.Folder()).path, str(given or ""))
    kit.check(run.proposal)
    files, sent = code_first(kit.files()), check(run.proposal, kit.local)
    if (size := sum((kit.folder / FILES / name).stat().st_size for name in files)) > MAX_TAB_KIT_BYTES:
        raise UserError(
            f"the run's files take {units.size(size)}, and a tab holds up to {units.size(MAX_TAB_KIT_BYTES)}; serve "
            "without --browser, and have volunteers use `join`"
        )
    home.close()
    if files:
        terminal.say("\n".join(["whoever has a link can download these files:", *listed(files)]))
    site = await in_daemon_thread(bundle.build, folder, sent)
    return Prepared(site, Download(path, kit.digest.hex(), path.stat().st_size), files)
