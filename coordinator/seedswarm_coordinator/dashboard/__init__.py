"""The read-only dashboard and the metrics. All that they show comes from the run's database."""
