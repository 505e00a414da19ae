"""Descents that use each residual: Gauss-Newton steps in a trust region, from the points already evaluated."""
