"""The decoder of `cma`, whose step is a ranking of seeds or a jump."""
