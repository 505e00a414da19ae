"""Decides which peers' addresses a node may be given."""

from __future__ import annotations

import ipaddress

from seedswarm.core.errors import UserError
from seedswarm.core.wire.invites import split_address


def _width(host: str) -> int:
    """How far a host reaches: 0 one machine, 1 a private network, 2 the internet; -1 for what no peer can be."""
    address = ipaddress.ip_address(host)
    address = getattr(address, "ipv4_mapped", None) or address
    if address.is_loopback:
        return 0
    if address.is_link_local or address.is_multicast or address.is_unspecified or address.is_reserved:
        return -1
    return 2 if address.is_global else 1


def in_scope(peer: str, host: str) -> bool:
    """Whether a peer's address is on a network at least as wide as that of `host`.

    `host` is one end of a node's connection to its coordinator, as the other end sees it. An address on a
    narrower network would mean some other machine to the node, perhaps its own.
    """
    try:
        return _width(split_address(peer)[0]) >= max(_width(host), 0)
    except (UserError, ValueError):
        return False
