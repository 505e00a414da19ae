"""Tuned constants."""
