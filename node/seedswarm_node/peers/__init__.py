"""History between members: fetching it from peers, and serving it as one."""
