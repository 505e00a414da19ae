"""`join --relay`: a node that is also a hub, for the members of a lab."""
