"""The one way to run a child process: a program, a worker or a supervised node.

Start it with `supervision.OPTIONS`, and give its id to `supervision.Child`. It then ends, with all that it has
started, when it is told to or when this process ends, however that happens. `python_child.py` does both, for asyncio.
"""
