"""`cma`: CMA-ES whose step is a ranking of seeds, with a quasi-Newton descent first and between its restarts."""
