"""Policies, neural networks and language models."""
