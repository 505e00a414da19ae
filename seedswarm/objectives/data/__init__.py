"""Readers of the data that users bring: arrays, tables and JSON Lines."""
