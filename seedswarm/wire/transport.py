"""gRPC's settings for both ends, which must agree."""

from __future__ import annotations

import grpc

from seedswarm import limits
from seedswarm.wire import tls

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


def server() -> grpc.aio.Server:
    options = _BOTH | {
        # Otherwise two coordinators silently share a port.
        "grpc.so_reuseport": 0,
        "grpc.http2.min_ping_interval_without_data_ms": 500 * limits.KEEPALIVE_SECONDS,
        "grpc.max_receive_message_length": limits.MAX_REPLY_BYTES,
        "grpc.max_concurrent_streams": 1,
        "grpc.server_handshake_timeout_ms": int(1000 * limits.HANDSHAKE_SECONDS),
        "grpc.max_connection_idle_ms": int(1000 * limits.HANDSHAKE_SECONDS),
    }
    return grpc.aio.server(options=list(options.items()))


def server_credentials(identity: tls.Identity) -> grpc.ServerCredentials:
    return grpc.ssl_server_credentials([(identity.private_key, tls.pem(identity.certificate))])


def channel(address: str, certificate: bytes) -> grpc.aio.Channel:
    options = _BOTH | {
        "grpc.ssl_target_name_override": tls.SERVER_NAME,
        # The certificate was fetched directly, and a proxy in the environment would apply to loopback too.
        "grpc.enable_http_proxy": 0,
        # Nodes in one process must not share a connection.
        "grpc.use_local_subchannel_pool": 1,
        "grpc.max_receive_message_length": limits.MAX_UPDATE_BYTES,
        # A DNS record must not be able to reconfigure the channel.
        "grpc.service_config_disable_resolution": 1,
        "grpc.enable_retries": 0,
    }
    credentials = grpc.ssl_channel_credentials(tls.pem(certificate))
    # The scheme is spelled out, or a host named `unix` would choose one.
    return grpc.aio.secure_channel(f"dns:///{address}", credentials, list(options.items()))
