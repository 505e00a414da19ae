"""Decides whom the page answers, and who is its owner: by a request's host, its route here, its site and its invite."""

from __future__ import annotations

import asyncio
import hmac
import re
import time
from enum import StrEnum
from pathlib import Path
from urllib.parse import urlsplit

from aiohttp import HttpVersion11, web

from seedswarm.core.wire.invites import KIT_HEADER, kit_pass
from seedswarm.network import listening
from seedswarm_coordinator.hub.store import HubStore

# Headers that proxies and tunnels add, and that no browser sends.
_RELAYED = re.compile(
    r"forwarded|via$|x-real-|x-original-|x-envoy-|(cf|cdn|ngrok|tailscale|fly)-|client-ip", re.I
)


class InviteState(StrEnum):
    VALID = "valid"
    REVOKED = "revoked"
    EXPIRED = "expired"
    UNKNOWN = "unknown"


class Access:
    """A `private` page is on loopback. `url` is where a proxy or a tunnel shows the page, if one does."""

    def __init__(self, path: Path, private: bool, url: str = "") -> None:
        self._path, self._private, self._url = path, private, urlsplit(url)

    def check_host(self, request: web.Request) -> None:
        """Otherwise any web site could read a private page, by pointing its own name at 127.0.0.1."""
        host = request.url.raw_host or ""
        if self._private and not (listening.is_loopback(host) or host == self._url.hostname):
            raise web.HTTPForbidden(
                text="This page is on loopback, and answers only to localhost. For another name, its owner serves it "
                "with --page-url.\n"
            )

    def is_local(self, request: web.Request, proxied_port: int | None) -> bool:
        """Whether a request surely comes from this machine, and not through a proxy on it.

        A proxy may add no header and rewrite the host, so the owner's word that there is one decides for all requests.
        """
        own_address = request.get_extra_info("sockname")
        if self._url.netloc or not own_address or own_address[1] == proxied_port:
            return False
        is_relayed = request.version < HttpVersion11 or any(map(_RELAYED.search, request.headers))
        ends = request.remote or "", request.url.raw_host or ""
        return not is_relayed and all(map(listening.is_loopback, ends))

    def own_origin(self, request: web.Request) -> str:
        """The origin of the page that opens a socket, if it is a browser's. Browsers let any web site open one."""
        origin, host = request.headers.get("Origin"), request.headers.get("X-Forwarded-Host", request.host)
        if origin is None:
            return ""
        if origin not in (f"http://{host}", f"https://{host}", f"{self._url.scheme}://{self._url.netloc}"):
            raise web.HTTPForbidden(text="This socket is for the run's own page.\n")
        return origin

    async def invite_of(self, request: web.Request) -> InviteState:
        """The state of the invite whose `kit_pass` a request shows."""
        return await asyncio.to_thread(
            self._state, request.headers.get(KIT_HEADER, "").encode(errors="replace")
        )

    def _state(self, shown: bytes) -> InviteState:
        with HubStore.existing(self._path) as store:
            invites = store.controls().invites
        for hashed, terms in invites.items():
            if hmac.compare_digest(shown, kit_pass(hashed).encode()):
                if terms.revoked:
                    return InviteState.REVOKED
                return InviteState.VALID if time.time() < terms.expires else InviteState.EXPIRED
        return InviteState.UNKNOWN
