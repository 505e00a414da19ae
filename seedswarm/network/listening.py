"""Where a coordinator, a relay or a peer listens, and which addresses its invites name."""

from __future__ import annotations

import errno
import ipaddress
import socket

from seedswarm.core.errors import UserError
from seedswarm.core.limits import MAX_ADDRESSES
from seedswarm.core.wire.invites import join_address, split_address

DEFAULT = "0.0.0.0:7447"


def check_free(address: str) -> None:
    """Raise UserError if `address` cannot be listened on.

    gRPC says only that it failed, and on its own log; a plain socket says why.
    """
    host, port = split_address(address)
    try:
        family = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0][0]
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        # Windows' own text for this is long, or only a number.
        busy = error.errno == errno.EADDRINUSE
        cause = "address already in use" if busy else (error.strerror or "").split(" (while")[0].lower()
        raise UserError(f"cannot listen on {address}: {cause}; choose another address") from None


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _is_wildcard(host: str) -> bool:
    return host in ("0.0.0.0", "::")


def own_address(listen: str, port: int) -> str:
    """The address at which this machine reaches its own listener."""
    host, _ = split_address(listen)
    return join_address("127.0.0.1" if _is_wildcard(host) else host, port)


def addresses(listen: str, port: int) -> list[str]:
    """The addresses for invites when the owner advertises none: each IPv4 one that is listened on."""
    if not _is_wildcard(split_address(listen)[0]):
        return [own_address(listen, port)]
    import psutil  # A hub's logic does without it.

    found = (
        entry.address
        for entries in psutil.net_if_addrs().values()
        for entry in entries
        if entry.family == socket.AF_INET
    )
    hosts = [
        host for host in found if not (ipaddress.ip_address(host).is_loopback or host.startswith("169.254."))
    ]
    return [join_address(host, port) for host in hosts[: MAX_ADDRESSES - 1]] + [own_address(listen, port)]
