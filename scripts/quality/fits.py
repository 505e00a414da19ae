"""Counts the evaluations that fits to residuals take, beside SciPy's `least_squares` and DFO-LS.

It needs `spotpy` for HYMOD, `optimagic` for the problems of Moré and Wild, "Benchmarking derivative-free optimization
algorithms", 2009, and `DFO-LS`. Every call of a model counts. Run it with scripts/bench on PYTHONPATH.
"""
