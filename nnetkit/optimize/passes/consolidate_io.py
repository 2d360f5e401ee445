"""ConsolidateIoOperations: each segment takes its inputs first and gives its outputs last.

The caller supplies and collects them between runs, so they cannot be in the middle of one.
"""

from __future__ import annotations

import numpy as np

from nnetkit.computation.commands import CommandType
from nnetkit.optimize.context import PassContext

_INPUT, _WORK, _OUTPUT, _MARKER = range(4)


def consolidate_io(context: PassContext) -> int:
    packed = context.packed
    ranks = np.full(len(CommandType), _WORK)
    ranks[CommandType.ACCEPT_INPUT] = _INPUT
    ranks[CommandType.PROVIDE_OUTPUT] = _OUTPUT
    ranks[CommandType.NO_OPERATION_MARKER] = _MARKER
    rank = ranks[packed.types]
    segment = np.cumsum(rank == _MARKER) - (rank == _MARKER)  # a marker ends its own segment
    order = np.lexsort((rank, segment))
    packed.select(order)
    return int(((order != np.arange(order.size)) & (rank[order] != _WORK)).sum())
