"""Signed history as it passes between coordinator, relays, peers and a restore."""
