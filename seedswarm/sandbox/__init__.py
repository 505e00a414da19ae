"""Runs a stranger's code on Linux so that it cannot touch the machine. It needs no root, container or namespace.

`confined.py` starts a *warden*, a small trusted process, with a `Policy`. The warden starts the code under two kernel
mechanisms, which everything that the code starts inherits:

- Landlock decides which files it may open.
- A seccomp filter refuses the system calls that Landlock does not cover. It passes those that are safe only for some
  arguments to the warden's `Broker`.

The warden also measures the code's memory, disk and processes, and ends all of it together. It imports only the
standard library, so that it starts quickly and stays small.
"""
