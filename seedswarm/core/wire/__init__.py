"""The protocol: generated stubs, their bounds, identities and TLS."""
