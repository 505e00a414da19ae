"""Whose answer counts. Nothing here knows of the chain, the store or a socket."""
