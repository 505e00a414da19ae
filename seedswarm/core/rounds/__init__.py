"""A round: what is asked of the nodes at once, and how a unit of it is evaluated."""
