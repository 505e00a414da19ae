"""The read-only page and the metrics. All that they show comes from the run's database."""
