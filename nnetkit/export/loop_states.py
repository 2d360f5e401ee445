"""The back edges of a looped program as RnnState records."""

from __future__ import annotations

from nnetkit.base.errors import NnetkitError
from nnetkit.computation.loop import is_looped
from nnetkit.computation.program import Program
from nnetkit.export.rnn_state import RnnState, consumed
from nnetkit.runtime.streaming.segments import Segments


def loop_states(program: Program) -> list[RnnState]:
    """A record covers the rows that are read later. An edge with none is discardable."""
    if not is_looped(program.computation):
        raise NnetkitError("the program has no states; compile it with --looped")
    edges = Segments(program).back_edges()
    records = [
        RnnState(
            state_array=edge.state,
            back_edge_source_array=edge.source,
            size=edge.rows * edge.cols,
            num_dims=2,
            discardable=not edge.rows,
        )
        for edge in edges
    ]
    return consumed(records, {edge.state for edge in edges if edge.rows})
