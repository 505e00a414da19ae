"""Where a supervised node's process begins. It starts a worker before it imports the rest."""

import asyncio
import importlib
import json
import logging
import sys

from seedswarm.util import garbage
from seedswarm_node.workers.spawning import head_start

# The parent reads a fact as one line of limited length.
WARNING_CHARACTERS = 4000


class _Warnings(logging.Handler):
    """Passes the node's own warnings to the parent as facts, apart from what the objective prints."""

    def emit(self, record: logging.LogRecord) -> None:
        print(json.dumps({"warning": self.format(record)[:WARNING_CHARACTERS]}) + "\n", end="", flush=True)


async def _run(orders: str) -> bool:
    async with head_start(polite=False):
        with garbage.importing():
            from seedswarm.core.arithmetic import backend

            runner = importlib.import_module(sys.argv[1])
            backend.load()
        return bool(await runner.run(json.loads(orders)))


def main() -> int:
    logging.getLogger("seedswarm").addHandler(_Warnings(logging.WARNING))
    # The parent's hub says itself who has dropped out.
    logging.getLogger("seedswarm.link").setLevel(logging.ERROR)
    try:
        return not ((orders := sys.stdin.readline()) and asyncio.run(_run(orders)))
    except asyncio.CancelledError:
        return 1


if __name__ == "__main__":
    sys.exit(main())
