"""A node in a child process, such as the anchor that `serve` starts."""
