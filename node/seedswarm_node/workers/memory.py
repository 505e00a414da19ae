"""The memory that a run takes on a node, and the refusal of one that does not fit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from seedswarm.core.arithmetic.moves import Span
from seedswarm.core.arithmetic.parameters import state_shape
from seedswarm.core.chain.genesis import Genesis
from seedswarm.core.decoders import create_decoder, read_settings
from seedswarm.core.errors import UserError
from seedswarm.core.limits import CACHED_CODES
from seedswarm.util.memory import free_memory, own_memory
from seedswarm.util.tab import IN_TAB
from seedswarm.util.units import counted
from seedswarm_node.workers.replies import Built

# Roughly, a worker before it has an objective, and what loading the kernels adds to any process.
_PROCESS_BYTES = 50 << 20
_KERNEL_BYTES = 30 << 20
# The start, the scale and two pairs of bounds.
_SCALED_VECTORS = 6


@dataclass(frozen=True)
class Needs:
    """Bytes for the node's own copy of the run, and for each worker."""

    count: int
    node: int
    worker: int

    @classmethod
    def least(cls, genesis: Genesis) -> Needs:
        """The least that a run needs, from its settings alone, before anything is allocated."""
        description, vector = genesis.contents.description, _vector(genesis)
        space = _SCALED_VECTORS * vector * ("bounds" in description.digests)
        worker = _PROCESS_BYTES + vector + space + _evaluating(genesis)
        return cls(description.count, _KERNEL_BYTES + space + _stepping(genesis), worker)

    @classmethod
    def measured(cls, genesis: Genesis, built: Built, own_copy: bool) -> Needs:
        """What a run needs, given the measured size of its first worker.

        A worker that maps the node's parameters gives up the start, and a candidate takes its place.
        """
        least, own = cls.least(genesis), _vector(genesis) + _stepping(genesis) if own_copy else 0
        worker = max(least.worker, built.memory_bytes + _evaluating(genesis))
        return cls(least.count, least.node, worker + own)

    def estimate(self, workers: int) -> int:
        """The total bytes for this process as it is now, the node's copy of the run and the workers."""
        return own_memory() + self.node + workers * self.worker

    def check(self, workers: int, spent: int = 0) -> None:
        """Raise UserError unless the run fits in free memory. `spent` of its bytes are in use already."""
        needed, free = self.node + workers * self.worker, free_memory() + spent
        if needed <= free:
            return
        fit = (free - self.node) // self.worker
        with_workers = f" with {counted(workers, 'worker')}" if workers else ""
        advice = f"{fit:,} would fit, so " + ("use fewer cores" if IN_TAB else f"add --workers {fit}")
        if fit <= 0:
            advice = "no worker would fit, so free some or use a larger machine"
        raise UserError(
            f"this run's {self.count:,} parameters need {needed / 1e9:,.1f} GB of memory{with_workers}, "
            f"and {free / 1e9:,.1f} GB is free; {advice}"
        )


def _vector(genesis: Genesis) -> int:
    description = genesis.contents.description
    return description.count * np.dtype(description.dtype).itemsize


def _stepping(genesis: Genesis) -> int:
    """The bytes that applying steps takes.

    They hold the position, and an optimiser's moments or the origin; and the 64-bit sums, unless a step needs
    none.
    """
    rule = create_decoder(genesis).rule
    rows, count = state_shape(rule, genesis.contents.description.count)
    spans = isinstance(rule, Span)
    return (rows + spans) * _vector(genesis) + 8 * count * (spans or not rule.noise_type.sums_in_one_pass)


def _evaluating(genesis: Genesis) -> int:
    """The bytes that evaluating takes: the kernels, cached codes, and a gradient if the run asks for one."""
    count = genesis.contents.description.count
    backprop = read_settings(genesis.contents.strategy).uses_gradient
    return _KERNEL_BYTES + 2 * count * (count <= CACHED_CODES) + _vector(genesis) * backprop
