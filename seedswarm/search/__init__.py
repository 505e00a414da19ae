"""What to evaluate next, how a unit is evaluated, and which step follows from the answers."""
