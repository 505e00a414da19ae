"""`seedswarm serve`: runs the coordinator, with its anchor and its dashboard."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from seedswarm.hub.controls import ANCHOR, LOCAL, PUBLIC
from seedswarm.runs.runfile import RunFile
from seedswarm.util import units
from seedswarm.wire import listening
from seedswarm.wire.invites import check_addresses
from seedswarm_cli import invitation, watch
from seedswarm_cli.output import summaries, terminal
from seedswarm_coordinator import admin, status
from seedswarm_coordinator.folder import RunFolder, owner_key
from seedswarm_coordinator.logic import Coordinator
from seedswarm_coordinator.server import Server
from seedswarm_node.supervised.parent import Orders, keep_running


@dataclass(frozen=True)
class Options:
    listen: str | None
    advertise: list[str]
    workers: int
    """The anchor's worker processes. Zero means no anchor."""
    wait_for: int
    dashboard: str | None


def serve(run_path: Path, path: Path, options: Options) -> None:
    run = RunFile.read(run_path)
    if options.advertise:
        check_addresses(options.advertise)
    if not path.exists():
        listening.check_free(options.listen or listening.DEFAULT)
    with RunFolder.claim(path, run) as folder:
        terminal.run(_serve(run, folder, options), "stopped; the same command resumes the run")
        summaries.show(status.summary(folder.store, live=False), as_json=False)
    export = terminal.command("seedswarm", "export", path, "-o", f"{run_path.stem}.seeds")
    print(f"\nSave the result, or with .npy the plain parameters:\n\n  {export}")


def reading(run: RunFile, core: Coordinator) -> terminal.Reading | None:
    if not core.generations:
        return None
    ledger, stop, nodes = core.generations.ledger, run.stop, len(core.dispatcher.nodes)
    share = stop.share(ledger.generation, ledger.search.evaluations, core.seconds)
    parts = [
        f"generation {ledger.generation:,}" + (f" of {stop.generations:,}" if stop.generations else ""),
        *([] if status.finite(ledger.loss) is None else [f"loss {ledger.loss:.5g}"]),
        units.counted(nodes, "node"),
    ]
    facts = {"generation": ledger.generation, "loss": ledger.loss, "nodes": nodes}
    return terminal.Reading(
        run.proposal.title, share or 0, None if share is None else 1, ", ".join(parts), facts
    )


async def _serve(run: RunFile, folder: RunFolder, options: Options) -> None:
    server, listen = (
        Server(run, folder, owner_key()),
        options.listen or folder.store.note("listen", listening.DEFAULT),
    )
    server.core.wait_for = options.wait_for and options.wait_for + bool(options.workers)
    server.core.reports.begin()
    async with (
        server.listening(folder.same_port(listen)) as port,
        watch.dashboard(folder.path, options.dashboard),
    ):
        advertise = options.advertise or ([] if options.listen else folder.store.note("advertise", []))
        folder.store_addresses(listen, port, advertise)
        companions = [_announce(run, folder, server, anchored=bool(options.workers))]
        if options.workers:
            invite = folder.invite(LOCAL.name, [listening.own_address(listen, port)]).encode()
            companions.append(
                keep_running(
                    Orders(invite, str(folder.path / "anchor"), "anchor", run.local, options.workers)
                )
            )
        with terminal.Display().showing() as display:
            display.read = partial(reading, run, server.core)
            await server.run_beside(*companions)


async def _announce(run: RunFile, folder: RunFolder, server: Server, anchored: bool) -> None:
    """Print the join commands. With a local anchor, first wait until it has shown that the objective works."""
    if anchored:
        await server.working.wait()
    if server.core.outcome:
        return
    invites, genesis = admin.invites(folder), folder.store.genesis()
    extras = invitation.naming(
        run.proposal.use, run.local, genesis.contents.description.local if genesis else []
    )
    lines = [f"Serving {run.proposal.title} at {', '.join(folder.store.note('addresses'))}."]
    audiences = {
        PUBLIC.name: "Volunteers join with" + (" their own copies of the files, and:" if extras else ":")
    }
    if not anchored:
        audiences[ANCHOR.name] = "A machine that you trust becomes an anchor with this; keep it secret:"
    for name, audience in audiences.items():
        if not invites[name].revoked:
            lines.append(
                f"{audience}\n\n  {terminal.command('seedswarm', 'join', folder.invite(name).encode(), *extras)}\n"
            )
    print("\n".join(lines), flush=True)
