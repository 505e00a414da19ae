"""A node's copy of the run: its chain, its parameters and their snapshot."""
