"""gRPC's settings for both ends, which must agree."""

from __future__ import annotations

from urllib.parse import quote

import grpc

from seedswarm.core import limits
from seedswarm.core.wire.invites import join_address
from seedswarm.network import tls

SERVICE = "seedswarm.v1.Swarm"

_BOTH = {
    # Probing the link's capacity would add about 200 bytes to every generation.
    "grpc.http2.bdp_probe": 0,
    "grpc.keepalive_time_ms": 1000 * limits.KEEPALIVE_SECONDS,
    "grpc.keepalive_timeout_ms": 1000 * limits.KEEPALIVE_TIMEOUT_SECONDS,
    "grpc.http2.ping_timeout_ms": 1000 * limits.KEEPALIVE_TIMEOUT_SECONDS,
    # An evaluation may be silent for hours.
    "grpc.http2.max_pings_without_data": 0,
}


def server(connections: float) -> grpc.aio.Server:
    options = _BOTH | {
        # Otherwise two coordinators silently share a port.
        "grpc.so_reuseport": 0,
        "grpc.http2.min_ping_interval_without_data_ms": 500 * limits.KEEPALIVE_SECONDS,
        "grpc.max_receive_message_length": limits.MAX_REPLY_BYTES,
        "grpc.max_concurrent_streams": 1,
        # It aborts on the largest 32-bit number.
        "grpc.max_allowed_incoming_connections": int(min(connections, 1 << 30)),
        "grpc.server_handshake_timeout_ms": int(1000 * limits.HANDSHAKE_SECONDS),
        "grpc.max_connection_idle_ms": int(1000 * limits.HANDSHAKE_SECONDS),
    }
    return grpc.aio.server(options=list(options.items()))


def server_credentials(identity: tls.Identity) -> grpc.ServerCredentials:
    return grpc.ssl_server_credentials([(identity.private_key, tls.pem(identity.certificate))])


def channel(ip: str, port: int, certificate: bytes) -> grpc.aio.Channel:
    """A channel to an IP address. gRPC would resolve a name by itself, and miss a VPN's or a split DNS."""
    options = _BOTH | {
        "grpc.ssl_target_name_override": tls.SERVER_NAME,
        # The certificate was fetched directly, and a proxy in the environment would apply to loopback too.
        "grpc.enable_http_proxy": 0,
        # Nodes in one process must not share a connection.
        "grpc.use_local_subchannel_pool": 1,
        "grpc.max_receive_message_length": limits.MAX_UPDATE_BYTES,
        "grpc.enable_retries": 0,
    }
    credentials = grpc.ssl_channel_credentials(tls.pem(certificate))
    target = f"{'ipv6' if ':' in ip else 'ipv4'}:{quote(join_address(ip, port), safe=':')}"
    return grpc.aio.secure_channel(target, credentials, list(options.items()))
