"""Narrows the scores to those that an aligned graph uses.

Such a graph is one long chain with a few states to a frame, which a GPU cannot work on in
parallel. So these few scores go to the host, as in Kaldi, and their posteriors come back.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.fst.acceptor import Acceptor


class Narrowed(NamedTuple):
    graph: Acceptor  # its labels are slots
    rows: IntArray
    pdfs: IntArray
    slots: IntArray  # the column that each row and pdf has in the narrow matrix


def _depths(graph: Acceptor) -> IntArray:
    """How many arcs lead back from each state along one path, by doubling the strides."""
    states = np.arange(graph.num_states)
    parents = states.copy()
    parents[graph.targets] = graph.sources
    depths = (parents != states).astype(np.int64)
    for _ in range(graph.num_states.bit_length()):
        depths, parents = depths + depths[parents], parents[parents]
    return depths


def narrowed(graph: Acceptor, sequences: int, shape: tuple[int, ...]) -> Narrowed:
    """For a graph that is not aligned the result is as bad, and the sum over it says so."""
    num_rows, num_pdfs = shape
    # The graph runs through one sequence after another, while the rows have n varying fastest.
    sequence, frame = np.divmod(_depths(graph)[graph.sources] % num_rows, num_rows // sequences)
    arc_rows = frame * sequences + sequence
    distinct, of_arc = np.unique(arc_rows * num_pdfs + graph.labels - 1, return_inverse=True)
    rows, pdfs = np.divmod(distinct, num_pdfs)
    slots = np.arange(len(rows)) - rows.searchsorted(rows)
    return Narrowed(graph._replace(labels=slots[of_arc] + 1), rows, pdfs, slots)
