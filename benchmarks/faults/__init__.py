"""Liars and crashes."""
