"""`cma`: quasi-Newton descents and CMA-ES, which share each round."""
