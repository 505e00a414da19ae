"""Swarms on one machine: slow links, faults and virtual time."""
