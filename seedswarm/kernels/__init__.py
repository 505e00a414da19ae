"""Faster back ends for the core's arithmetic, with the same bits: numba's and PyTorch's."""
