"""Recognises a stale copy of a run's folder, which would sign a second history if it were served."""
