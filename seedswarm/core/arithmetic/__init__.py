"""Exact arithmetic: from updates to parameters, with the same bits on every machine."""
