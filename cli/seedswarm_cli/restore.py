"""Commands for when the coordinator is gone: `seedswarm restore` for the owner, `sync` for a member."""

from __future__ import annotations

import asyncio
from contextlib import ExitStack
from pathlib import Path

from seedswarm.core.errors import UserError
from seedswarm.core.wire.invites import split_address
from seedswarm.network import listening
from seedswarm.runs.runfile import RunFile
from seedswarm.storage import store
from seedswarm.storage.stored_chain import stored_profile
from seedswarm.util.folders import RUN_KEY
from seedswarm_cli import amend
from seedswarm_cli.output import terminal
from seedswarm_coordinator.folder import RunFolder
from seedswarm_coordinator.restore import Poll, longest, own_copy, settle
from seedswarm_node.folder import NodeFolder
from seedswarm_node.peers import fetch


def restore(
    run_path: Path, path: Path, listen: str | None, seconds: float, copies: list[Path], keep_own: bool
) -> None:
    if keep_own and copies:
        raise UserError("--keep-own takes no history from other folders; leave out either that or --from")
    run = RunFile.read(run_path)
    if not (path / RUN_KEY).is_file():
        raise UserError(f"{path} holds no {RUN_KEY}; put your copy of the run's key there")
    own = [path / amend.ANCHOR_FOLDER] if (path / amend.ANCHOR_FOLDER / store.FILE).is_file() else []
    with RunFolder.claim(path, restoring=True) as folder:
        finding = folder.finding()
        work = (
            _keep_own(run, folder, listen)
            if keep_own
            else _restore(run, folder, listen, seconds, [*copies, *own])
        )
        generation = terminal.run(work, "stopped; nothing was restored")
        if finding and finding.generation > generation:
            print(
                f"The run had reached generation {finding.generation:,}; the steps that this chain lacks are given up."
            )
        for anchor in own:
            _keep_profile(folder, anchor)
        print(
            f"{run.proposal.title} is restored to generation {generation:,}. Members restart on probation.",
            flush=True,
        )
        print(terminal.run(amend.serve_line(folder, run, run_path), "stopped"))


async def _restore(
    run: RunFile, folder: RunFolder, listen: str | None, seconds: float, copies: list[Path]
) -> int:
    poll, now = Poll(folder), asyncio.get_running_loop().time
    listen = listen or folder.store.note("listen", listening.DEFAULT)
    with ExitStack() as stack:
        for path in copies:
            poll.add_folder(path, stack)
        async with poll.listening(folder.same_port(listen)) as port:
            began = now()
            with terminal.showing(lambda: _reading(poll, now() - began, seconds)):
                terminal.log.info("waiting %g s at %s for members to offer their chains", seconds, listen)
                await asyncio.sleep(seconds)
                sources = list(poll.sources.values())
                found = await longest(folder, sources, stack)
        if (finding := folder.finding()) and not finding.conflict and found.store is folder.store:
            raise UserError(
                f"the run has gone on to generation {finding.generation:,}, but nobody offered a later chain than "
                f"this folder's, which ends at {found.generation:,}; nothing was restored. Give --wait more time, or "
                "name the later folder or a node's with --from. If no copy is left, give those steps up with --keep-own"
            )
        settle(folder, run, found, (source.offer.lineage for source in sources))
        folder.store.set_notes(listen=listen, port=port)
    return found.generation


async def _keep_own(run: RunFile, folder: RunFolder, listen: str | None) -> int:
    if not (found := own_copy(folder)):
        raise UserError(f"{folder.path} holds no chain to keep; leave out --keep-own")
    settle(folder, run, found, ())
    if listen:
        folder.store.set_notes(listen=listen)
    return found.generation


def _keep_profile(folder: RunFolder, anchor: Path) -> None:
    """Take back what the own anchor knows of the objective. That is not signed, so no member's will do."""
    with store.Store.existing(anchor) as copy:
        profile = stored_profile(copy) | stored_profile(folder.store)
    folder.store.set_notes(profile=profile.pack().decode())


def _reading(poll: Poll, waited: float, seconds: float) -> terminal.Reading | None:
    offers = f"{len(poll.sources):,} copies on offer"
    return terminal.Reading("restoring", waited, seconds, offers) if waited < seconds else None


def sync(path: Path, addresses: list[str]) -> None:
    for address in addresses:
        split_address(address)
    with NodeFolder.reopen(path) as folder:
        genesis = folder.store.genesis()
        assert genesis is not None
        if not (addresses := addresses or folder.peers):
            raise UserError(
                "this node knows no peers; name a member that runs `join --share` with --peer HOST:PORT"
            )
        before = folder.store.tip(genesis)[0]
        answered = terminal.run(fetch.catch_up(folder, genesis, addresses, alone=True), "stopped")
        if not answered:
            raise UserError("no peer offered this run's history; name another with --peer HOST:PORT")
        print(f"{path} held {before:,} generations, and now holds {folder.store.tip(genesis)[0]:,}")
