"""The short benchmarks against which `rules` switches each rule off."""
