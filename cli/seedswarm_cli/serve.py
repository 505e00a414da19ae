"""`seedswarm serve`: runs the coordinator, with its anchor and its dashboard."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from seedswarm.core.errors import UserError
from seedswarm.core.wire.invites import check_addresses, join_address, split_address
from seedswarm.kits import own_kits
from seedswarm.network import listening
from seedswarm.objectives.builtin import ranges_of
from seedswarm.runs.runfile import RunFile
from seedswarm.upgrade import program_edits
from seedswarm.util import files, units
from seedswarm_cli import amend, invitation, kits, page_options, watch
from seedswarm_cli.output import logs, summaries, terminal
from seedswarm_cli.page_options import PageOptions
from seedswarm_coordinator import admin, status
from seedswarm_coordinator.dashboard.hosting import Hosting
from seedswarm_coordinator.folder import RunFolder, owner_key
from seedswarm_coordinator.hub.controls import ANCHOR, LOCAL, PUBLIC
from seedswarm_coordinator.logic import Coordinator
from seedswarm_coordinator.server import Server
from seedswarm_coordinator.stages.changes import needs_comparing
from seedswarm_coordinator.stages.planning import refuse_changes
from seedswarm_coordinator.stale.listener import call_roll
from seedswarm_coordinator.stale.roll_call import RollCall
from seedswarm_node.supervised.parent import Orders, keep_running
from seedswarm_node.workers.errors import SpawnError

if TYPE_CHECKING:
    from seedswarm_cli.browser import Prepared


@dataclass(frozen=True)
class Options:
    listen: str | None
    advertise: tuple[str, ...]
    amend: bool
    no_anchor: bool
    workers: int
    """The anchor's worker processes."""
    wait_for: int
    page: PageOptions = field(default_factory=PageOptions)
    dashboard: str | None = None
    """The address on which the page listens, if there is one."""

    @property
    def kit(self) -> Path | None:
        return Path(self.page.kit) if self.page.kit else None


def serve(run_path: Path, path: Path, options: Options, given: PageOptions, off: Collection[str]) -> None:
    """`off` names the remembered options to turn off."""
    run = RunFile.read(run_path)
    logs.begin()
    if options.advertise:
        check_addresses(options.advertise)
    if not path.exists():
        _with_page(run, options, given, "page" not in off)
        listening.check_free(options.listen or listening.DEFAULT)
    with RunFolder.claim(path) as folder:
        page, has_page = page_options.resumed(folder.store, given, off)
        options = _with_page(run, options, page, has_page)
        # What the owner has turned off must stay off, even if this start fails.
        if page_options.has_memory(folder.store):
            page_options.remember(folder.store, page, has_page)
        if folder.store.genesis():
            run = RunFile.read(run_path, folder.store.note("name"))
        terminal.run(_check_and_serve(run, folder, options), "stopped; the same command resumes the run")
        summary = status.summary(folder.store, live=False)
    summaries.show(summary, as_json=False)
    if ranges_of(run.proposal) or (summary["best"] or {}).get("stderr"):
        advice, words = "Save the best values", ["--best", "-o", "best.json"]
    else:
        advice, words = "Save the result, or with .npy the plain parameters", ["-o", f"{run_path.stem}.seeds"]
    print(f"\nSee the result on the run's page:\n\n  {terminal.command('seedswarm', 'watch', path)}")
    print(f"\n{advice}:\n\n  {terminal.command('seedswarm', 'export', path, *words)}")


def _with_page(run: RunFile, options: Options, page: PageOptions, has_page: bool) -> Options:
    """Check the page's options, and add them to the others."""
    options = replace(options, page=page, dashboard=watch.choose(page.page) if has_page else None)
    if options.kit:
        with files.reading(options.kit):
            options.kit.open("rb").close()
    elif page.browser:
        from seedswarm_cli import browser

        browser.check(run.proposal, run.local)
    return options


def reading(run: RunFile, core: Coordinator) -> terminal.Reading | None:
    if core.outcome or not core.generations:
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


async def _check_and_serve(run: RunFile, folder: RunFolder, options: Options) -> None:
    store, anchored = folder.store, not options.no_anchor
    listen = options.listen or store.note("listen", listening.DEFAULT)
    roll_call, for_tabs = folder.roll_call(), None
    if options.page.browser:
        from seedswarm_cli import browser

        for_tabs = await browser.prepare(run, options.kit, folder.path, anchored)
    if store.genesis() and options.amend:
        listening.check_free(folder.same_port(listen))
        await call_roll(folder, roll_call, folder.same_port(listen))
        remote = None if anchored else amend.Listening(listen, _advertised(folder, options))
        await amend.amend(folder, run, remote)
        folder.remember_served()
    elif needs_comparing(store, run):
        await refuse_changes(store, run, amend.surveyor(run) if anchored else None)
    program_edits.remember(store, run.local)
    try:
        await _serve(run, folder, listen, roll_call, options, for_tabs)
    except _AnchorError:
        # The objective's files are looked at only now, since building it may take minutes.
        if store.genesis():
            # If no worker can be started for that, the anchor's own error says so.
            with suppress(SpawnError):
                await refuse_changes(store, run, amend.surveyor(run) if anchored else None)
        raise


def _advertised(folder: RunFolder, options: Options) -> list[str]:
    return list(options.advertise) or ([] if options.listen else folder.store.note("advertise", []))


class _AnchorError(UserError):
    """The coordinator's own anchor gave up."""


async def _anchor(orders: Orders) -> None:
    try:
        await keep_running(orders)
    except UserError as error:
        raise _AnchorError(str(error)) from None


async def _serve(
    run: RunFile,
    folder: RunFolder,
    listen: str,
    roll_call: RollCall,
    options: Options,
    for_tabs: Prepared | None,
) -> None:
    server = Server(run, folder, owner_key())
    server.core.roll_call, server.on_signed = roll_call, folder.remember_served
    anchored = not options.no_anchor
    server.core.wait_for = options.wait_for + 1 if options.wait_for and anchored else options.wait_for
    server.core.reports.begin()
    if kit := for_tabs.kit.path if for_tabs else options.kit:
        server.served_kits = [own_kits.digest_of(each) for each in (kit, options.kit) if each]
    tabs = for_tabs.tabs(run, folder.key.public, server.join) if for_tabs else None
    hosting = Hosting(kit, tabs, options.page.page_url or "", bool(options.page.show_values))
    async with (
        server.listening(folder.same_port(listen)) as port,
        watch.dashboard(folder.path, options.dashboard, hosting=hosting) as page,
    ):
        page_options.remember(folder.store, options.page, bool(page))
        server.core.bulletin.page = "" if not page or listening.is_loopback(split_address(page)[0]) else page
        folder.store_addresses(listen, port, _advertised(folder, options))
        url = _page_url(folder, page, options) if page and kit else ""
        served = invitation.with_kit(options.kit, f"{url}kit") if options.kit and page else []
        folder.store.set_notes(served_kit=served, links_page=url if tabs else "")
        companions = [_announce(run, folder, server, anchored, options.kit)]
        if anchored:
            invite = folder.invite(LOCAL.name, [listening.own_address(listen, port)]).encode()
            home = str(folder.path / amend.ANCHOR_FOLDER)
            companions.append(_anchor(Orders(invite, home, "anchor", run.local, options.workers)))
        with terminal.showing(partial(reading, run, server.core)):
            await server.run_beside(*companions)


def _page_url(folder: RunFolder, page: str, options: Options) -> str:
    """Where volunteers find the page."""
    if options.page.page_url:
        return options.page.page_url
    host, port = split_address(page)
    if host == "0.0.0.0":
        host, _ = split_address(folder.store.note("addresses")[0])
    elif listening.is_loopback(host):
        use = "open the link" if options.page.browser else "fetch the kit"
        terminal.warn(
            f"only this machine can {use}; for others, add --page 0.0.0.0:{port}, or a proxy's --page-url"
        )
    return f"http://{join_address(host, port)}/"


async def _announce(
    run: RunFile, folder: RunFolder, server: Server, anchored: bool, kit: Path | None
) -> None:
    """Print the join commands. With a local anchor, first wait until it has shown that the objective works."""
    if anchored:
        await server.working.wait()
    if server.core.outcome:
        return
    invites, genesis = admin.invites(folder), folder.store.stage()
    keys = genesis.contents.description.local if genesis else []
    extras = invitation.naming(run.proposal.use, run.local, keys)
    own_copies = " their own copies of the files, and:" if extras and not kit else ":"
    if kit:
        extras = folder.store.note("served_kit") or invitation.with_kit(kit)
    if kit and genesis:
        kits.warn_if_unfit(kit, folder.store, builds=False)
    lines = [f"Serving {run.proposal.title} at {', '.join(folder.store.note('addresses'))}."]
    audiences = {PUBLIC.name: f"Volunteers join with{own_copies}"}
    if not anchored:
        audiences[ANCHOR.name] = "A machine that you trust becomes an anchor with this; keep it secret:"
    for name, audience in audiences.items():
        if not invites[name].revoked:
            line = terminal.command("seedswarm", "join", folder.invite(name).encode(), *extras)
            lines.append(f"{audience}\n\n  {line}\n")
    if (page := folder.store.note("links_page")) and not invites[PUBLIC.name].revoked:
        lines.append(f"Volunteers help from a browser with:\n\n  {page}{folder.invite(PUBLIC.name).link}\n")
    print("\n".join(lines), flush=True)
