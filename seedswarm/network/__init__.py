"""gRPC and TLS, over which the messages of `core/wire` travel."""
