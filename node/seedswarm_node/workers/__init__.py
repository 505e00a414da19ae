"""The processes in which a node runs the objective, on this machine or on a Ray cluster."""
