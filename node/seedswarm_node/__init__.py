"""The volunteer: dials out, replays the chain and evaluates probes."""
