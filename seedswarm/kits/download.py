"""Downloads a kit from a URL. Nothing about it is trusted until the run has signed its digest."""

from __future__ import annotations

import shutil
from pathlib import Path

import aiohttp

from seedswarm.core.errors import UserError, printable
from seedswarm.core.wire.invites import KIT_HEADER
from seedswarm.util import units

SILENT_SECONDS = 60.0
# A kit must also be unpacked, so its download may take this share of the free disk.
DISK_SHARE = 0.5


async def download(url: str, kit_pass: str, path: Path) -> None:
    """Save what a URL gives. The run's page asks for an invite's `kit_pass`."""
    room, headers = DISK_SHARE * shutil.disk_usage(path.parent).free, {KIT_HEADER: kit_pass}
    patience = aiohttp.ClientTimeout(sock_connect=SILENT_SECONDS, sock_read=SILENT_SECONDS)
    try:
        async with (
            aiohttp.ClientSession(timeout=patience, trust_env=True) as session,
            session.get(url, headers=headers) as response,
        ):
            if response.status != 200:
                said = (await response.content.read(200)).decode(errors="replace")
                detail = f": {printable(said, 200)}" if response.content_type == "text/plain" else ""
                raise UserError(f"the server answered {response.status}{detail}")
            with path.open("wb") as file:
                async for block in response.content.iter_any():
                    if max(file.tell(), response.content_length or 0) > room:
                        raise UserError(
                            f"it is larger than the {units.size(room)} that this disk has room for"
                        )
                    file.write(block)
    except (UserError, aiohttp.ClientError, OSError, ValueError) as error:
        cause = "no answer" if isinstance(error, TimeoutError) else printable(str(error), 300)
        raise UserError(f"cannot download the kit from {url:.200}: {cause}") from None
