"""`seedswarm join`: which run, with which options, and for how long."""

from __future__ import annotations

import asyncio
import json
from contextlib import nullcontext, suppress
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from seedswarm.core.errors import BannedError, UserError
from seedswarm.core.wire.invites import Invite, kit_pass, secret_hash
from seedswarm.kits.confinement import Confinement
from seedswarm.kits.unpack import Kit
from seedswarm.util import folders
from seedswarm.util.files import replacing
from seedswarm_cli.consent import Consent
from seedswarm_cli.join_run import JoinedRun, Options
from seedswarm_cli.output import terminal
from seedswarm_node import next_run
from seedswarm_node.folder import NodeFolder
from seedswarm_node.recovery import OtherRunError

# A file in the user's own folder, which names the folder of the node that joined last.
LAST_FILE = "last.json"
# In the node's folder, until it is unpacked.
DOWNLOAD_FILE = "kit.tmp"


@dataclass(frozen=True)
class Named:
    """The code and files that the command line names. The node's folder remembers them."""

    objective: str | None
    values: dict[str, str]
    kit: str | None
    """A file or a URL."""
    yes: bool

    @property
    def url(self) -> str:
        return self.kit if self.kit and self.kit.lower().startswith(("http://", "https://")) else ""

    async def resolve(self, invite: Invite, folder: NodeFolder, options: Options) -> JoinedRun:
        """Find what the node will run, and on what terms. Raises UserError for a kit that may not run here."""
        if self.kit and self.objective:
            raise UserError("the kit names the objective, so leave out --objective")
        kit, stage = await self._unpacked(invite, folder), folder.store.stage()
        local = kit.local_with(self.values) if kit else folder.local().updated(self.objective, self.values)
        use = kit.manifest.use if kit else stage.contents.use if stage else ""
        joined = JoinedRun(invite, folder, local, options)
        joined.confinement = Confinement.choose(use, local, options, on_ray=bool(options.ray))
        if not joined.confinement and (idle := replace(options, unconfined=None).options()):
            terminal.warn(
                f"{idle[0]} has no effect: only a kit's code is confined, and not with --unconfined"
            )
        if kit:
            # The folder holds this kit's paths only if the volunteer has agreed to it before.
            is_known = local == folder.local() and bool(stage)
            consent = Consent(kit, local, joined.confinement, options.worker_count)
            joined.vet = partial(consent.ask, self.yes or is_known, bool(self.url) and not is_known)
        return joined

    async def _unpacked(self, invite: Invite, folder: NodeFolder) -> Kit | None:
        if not self.url:
            return Kit.unpack(Path(self.kit), folder.path) if self.kit else None
        from seedswarm.kits.download import download  # aiohttp is slow to import.

        terminal.say(f"downloading the kit from {self.url}")
        try:
            await download(self.url, _kit_pass(invite, folder), folder.path / DOWNLOAD_FILE)
            return Kit.unpack(folder.path / DOWNLOAD_FILE, folder.path, self.url)
        finally:
            (folder.path / DOWNLOAD_FILE).unlink(missing_ok=True)


async def join(
    text: str | None, path: Path | None, options: Options, named: Named, seconds: float | None, off: list[str]
) -> None:
    """`off` names the stored options to turn off."""
    if text is None:
        path = path or _last()
        invite, options = _resumed(path, options, off)
    else:
        invite = Invite.decode(text)
    options.check()
    with NodeFolder.claim(path, invite.run) as folder:
        if (before := folder.store.note("options")) and options.name not in (None, before.get("name")):
            terminal.say("a node that has worked keeps its name; for another, join as a new one, with --dir")
        if text and (dropped := Options(**before or {}).given().keys() - {"name", *options.given()}):
            flags = ", ".join(f"--{name.replace('_', '-')}" for name in sorted(dropped))
            terminal.say(f"unlike last time, without {flags}; leave the invite out to keep the same options")
        joined = await named.resolve(invite, folder, options)
        joined.on_joined = partial(_remember, invite, folder, options)
        try:
            async with asyncio.timeout(seconds):
                await (_stay(joined) if options.stay else joined.work())
        except TimeoutError:
            terminal.say("the time is up; `seedswarm join` alone goes on, as the same node")


async def _stay(first: JoinedRun) -> None:
    """Work for one run after another, for `--stay`. Once the node has joined, only a ban ends it."""
    invite, home = first.invite, first.folder
    while True:
        own = invite.run == first.invite.run
        with nullcontext(home) if own else home.successor(invite.run) as folder:
            joined = first if own else JoinedRun(invite, folder, first.local, first.options)
            joined.vet, joined.confinement = first.vet, first.confinement
            try:
                await joined.work()
            except OtherRunError:
                pass
            except UserError as error:
                if isinstance(error, BannedError) or (own and not first.has_joined):
                    raise
                terminal.say(f"this node leaves the run: {error}")
        if not home.series[0]:
            raise UserError("this run's coordinator names no owner, so there is no next run to wait for")
        terminal.say("waiting for the owner's next run with this objective")
        invite = await next_run.next_run(invite, home.series[0], joined.certificate)


def _remember(invite: Invite, folder: NodeFolder, options: Options) -> None:
    """Store what `join` needs to resume. The invite's secret is left out, since a member is known by its key."""
    folder.store.set_notes(
        invite=invite.without_secret().encode(), options=asdict(options), kit_pass=_kit_pass(invite, folder)
    )
    # Without a home to write to, `join --dir` still resumes.
    with suppress(OSError):
        folders.home().mkdir(parents=True, exist_ok=True)
        with replacing(folders.home() / LAST_FILE) as file:
            file.write(json.dumps({"format": 1, "folder": str(folder.path.absolute())}).encode())


def _kit_pass(invite: Invite, folder: NodeFolder) -> str:
    """That of the invite or, for a node that resumes without its secret, the one that it has kept."""
    return kit_pass(secret_hash(invite.secret)) if any(invite.secret) else folder.store.note("kit_pass", "")


def _last() -> Path:
    try:
        return Path(json.loads((folders.home() / LAST_FILE).read_bytes())["folder"])
    except (OSError, ValueError):
        raise UserError("there is no run to resume; give the invite: seedswarm join INVITE") from None


def _resumed(path: Path, given: Options, off: list[str]) -> tuple[Invite, Options]:
    with NodeFolder.reopen(path) as folder:
        if not (text := folder.store.note("invite")):
            raise UserError(f"{path} was not made by `join`; give the invite: seedswarm join INVITE")
        before = Options(**folder.store.note("options")).without(off)
        folder.store.set_notes(options=asdict(before))
    if given.allow_read:
        given = replace(given, allow_read=sorted({*given.allow_read, *(before.allow_read or ())}))
    return Invite.decode(text), before.updated(given)
