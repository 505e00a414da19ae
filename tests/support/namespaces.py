"""Several hosts on this machine, in network namespaces."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

needs_namespaces = pytest.mark.skipif(
    not shutil.which("ip") or os.geteuid() != 0, reason="needs root and iproute2"
)


@contextmanager
def namespaces(count):
    """Yields the words before a command on each host. They are 10.77.0.1 and up, on a bridge in the first."""
    names = [f"seedswarm-{os.getpid()}-{number}" for number in range(count)]

    def ip(name, words):
        subprocess.run(["ip", "-n", name, *words.split()], check=True)

    try:
        for number, name in enumerate(names):
            subprocess.run(["ip", "netns", "add", name], check=True)
            if number:
                ip(names[0], f"link add port{number} type veth peer name lan netns {name}")
                ip(names[0], f"link set port{number} master lan up")
            else:
                ip(name, "link add lan type bridge")
            for words in (f"addr add 10.77.0.{number + 1}/24 dev lan", "link set lan up", "link set lo up"):
                ip(name, words)
        yield [("ip", "netns", "exec", name) for name in names]
    finally:
        for name in names:
            subprocess.run(["ip", "netns", "delete", name], check=False)
