"""Where a worker process begins."""

import signal
import sys
from contextlib import suppress

import psutil

from seedswarm.util import garbage

POLITE = "--polite"


def main() -> None:
    # It is the node that ends its workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if POLITE in sys.argv:
        # Refused where the priority is lower already.
        with suppress(psutil.AccessDenied):
            psutil.Process().nice(getattr(psutil, "BELOW_NORMAL_PRIORITY_CLASS", 19))
    # On Linux a priority reaches only the threads that start later, and importing NumPy starts some.
    with garbage.importing():
        from seedswarm.core.arithmetic import backend
        from seedswarm_node.workers import pipes

        backend.load()

    pipes.main()


if __name__ == "__main__":
    main()
