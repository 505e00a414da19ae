"""The coordinator: holds the chain, the leases and the members, never parameters."""
