"""seedswarm's benchmarks. `scripts/bench` lists them, and runs one by name."""
