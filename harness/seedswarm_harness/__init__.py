"""Swarms on one machine: slow links, liars, faults and virtual time."""

from seedswarm_harness.liars import Liar
from seedswarm_harness.links import Link
from seedswarm_harness.proxy import Proxy

__all__ = ["Liar", "Link", "Proxy"]
