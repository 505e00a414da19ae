"""Swarms on one machine: slow links, faults and virtual time."""

from seedswarm_harness.links import Lane, Link
from seedswarm_harness.proxy import Proxy

__all__ = ["Lane", "Link", "Proxy"]
