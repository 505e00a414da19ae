"""The parts of the objective `causal_lm`. They need the `lm` extra."""
