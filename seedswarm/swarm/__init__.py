"""Getting a round evaluated by untrusted nodes. Nothing here knows of the chain, the store or a socket."""
