"""Who works on what, and until when. Nothing here knows of the chain, the store or a socket."""
