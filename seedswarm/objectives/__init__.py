"""Objectives: the built-in ones, and how any objective is found and identified."""
