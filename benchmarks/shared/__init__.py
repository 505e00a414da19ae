"""What several benchmarks use, or a benchmark and the tests."""
