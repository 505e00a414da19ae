"""Runs a WebAssembly program under WASI preview 1, in `wasmtime`.

A worker has `compiler` compile the module once, and `host` run it. Each is a child process, and only they load
`wasmtime`. A *guest* is one instance of the module in the host. `guests.py` is the worker's side of all that.
In a browser's tab, `tab_guests.py` takes the place of all three. Both ways follow `rules.py`.
"""
