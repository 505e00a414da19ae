"""Kits: one archive of an objective's files, which the owner shares outside the swarm."""
