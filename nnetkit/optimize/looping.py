"""OptimizeLoopedComputation: finds where a run of segments starts to repeat, and ties a loop."""

from __future__ import annotations

import numpy as np

from nnetkit.computation.commands import Command, CommandType, PropagateArg
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.loop import first_time, moved, segment_spans
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.packed import PackedComputation
from nnetkit.nnet.network import Nnet
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.passes.consolidate_io import consolidate_io
from nnetkit.optimize.passes.move_sizing import move_sizing
from nnetkit.optimize.renumber import renumber

MAX_SEGMENTS = 2048


def tie_loop(nnet: Nnet, segments: NnetComputation, earliest: int) -> NnetComputation | None:
    """The loop that starts at segment `earliest` or later; None if it needs more segments.

    Two segments start alike if they take over the same rows of the same nodes, relative to
    their first output.
    """
    context = PassContext(nnet, PackedComputation.of(segments), OptimizeOptions())
    move_sizing(context)
    consolidate_io(context)
    packed, computation = context.packed, context.packed.unpack()
    first, last = segment_spans(nnet, computation)
    outputs = packed.matrix_at(packed.find(CommandType.PROVIDE_OUTPUT)).tolist()
    seen: dict[tuple[object, ...], tuple[int, list[int]]] = {}
    # Near the end, state is missing only because no later segment is there to read it.
    for segment in range(max(earliest, 1), len(outputs) - 1):
        now = first_time(computation.row_labels[outputs[segment]])
        states = sorted(
            (_relative(computation, matrix, now), matrix)
            for matrix in np.flatnonzero((first < segment) & (segment <= last)).tolist()
        )
        key, matrices = tuple(state for state, _ in states), [matrix for _, matrix in states]
        if key in seen:
            start, receivers = seen[key]
            return _tied(packed, start, segment, dict(zip(receivers, matrices)))
        seen[key] = segment, matrices
    return None


def _relative(computation: NnetComputation, matrix: int, now: int) -> tuple[object, ...]:
    """What a matrix holds, with its times counted from `now`. It can be hashed and sorted."""
    labels = moved(computation.row_labels[matrix], -now)
    return labels.nodes.tobytes(), labels.indexes.tobytes(), computation.matrices[matrix]


def _in_swap_order(edges: dict[int, int]) -> list[tuple[int, int]]:
    """A matrix hands its old value on before it receives a new one."""
    ordered = []
    for receiver in sorted(edges.keys() - edges.values()):
        while receiver in edges:
            ordered.append((receiver, edges[receiver]))
            receiver = edges[receiver]
    return ordered


def _tied(
    packed: PackedComputation, start: int, end: int, edges: dict[int, int]
) -> NnetComputation:
    """Keep the segments before `end`, and jump from there back to segment `start`."""
    starts = [0, *(packed.find(CommandType.NO_OPERATION_MARKER) + 1).tolist()]
    whole_submatrices = packed.whole_submatrices().tolist()
    swaps = [
        Command(CommandType.SWAP_MATRIX, whole_submatrices[receiver], whole_submatrices[donor])
        for receiver, donor in _in_swap_order(edges)
    ]
    packed.select(np.arange(starts[end]))
    packed.insert(
        [starts[start]] + [starts[end]] * (len(swaps) + 1),
        [Command(CommandType.NO_OPERATION_LABEL), *swaps, Command(CommandType.GOTO_LABEL)],
    )
    renumber(packed)

    # The segments that were cut off leave precomputed indexes that nothing uses.
    propagates = packed.find(CommandType.PROPAGATE)
    used, numbers = np.unique(
        [0, *packed.commands[propagates, PropagateArg.PRECOMPUTED]], return_inverse=True
    )
    packed.precomputed = [packed.precomputed[each] for each in used.tolist()]
    packed.commands[propagates, PropagateArg.PRECOMPUTED] = numbers[1:]
    packed.commands[-1, 1] = packed.find(CommandType.NO_OPERATION_LABEL)[0]  # the goto's target
    return packed.unpack()
