"""Ends a benchmark that has missed its target."""

import sys


def require(**checks: bool) -> None:
    """Exit with a failure that names each check which does not hold."""
    if missed := [name.replace("_", " ") for name, holds in checks.items() if not holds]:
        sys.exit(f"missed the target: {', '.join(missed)}")
