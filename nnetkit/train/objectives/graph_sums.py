"""Sums over the paths of graphs, with their posteriors.

Scores are float32 log likelihoods, and row t * sequences + n is frame t of sequence n.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import on_device, to_device_of, to_host
from nnetkit.base.errors import NnetkitError
from nnetkit.base.threads import share_out
from nnetkit.fst.acceptor import Acceptor, concatenated
from nnetkit.fst.weights import mean_occupancy
from nnetkit.train.objectives import _sums
from nnetkit.train.objectives.aligned_columns import narrowed

if TYPE_CHECKING:
    from nnetkit.backends.cuda.graph_sums import DeviceDenominator

# Several sequences' graphs are joined into a bundle for one call of the kernel. A cell is one
# state at one frame, for which the forward pass stores a number.
_BUNDLE_CELLS = 1 << 16
_DEVICE_BUNDLE_CELLS = 1 << 24
_MAX_CELLS = 1 << 28


def _check_labels(graph: Acceptor, num_pdfs: int) -> None:
    if not graph.has_labels_within(1, num_pdfs):
        raise NnetkitError(
            f"the graph has labels from {graph.labels.min()} to {graph.labels.max()}, "
            f"but the network's output needs them from 1 to {num_pdfs}"
        )


def _int32(values: IntArray | Sequence[int]) -> IntArray:
    return np.ascontiguousarray(values, np.int32)


def _arrays(graph: Acceptor) -> tuple[IntArray, IntArray, IntArray, FloatArray, FloatArray]:
    """For the kernels: the arcs' sources, targets, pdfs and costs, and the final costs."""
    numbers = _int32(graph.sources), _int32(graph.targets), _int32(graph.labels - 1)
    return *numbers, np.ascontiguousarray(graph.costs), np.ascontiguousarray(graph.final_costs)


def aligned_sum(
    graph: Acceptor,
    sequences: int,
    scores: FloatArray,
    posteriors: FloatArray | None,
    weight: float = 1.0,
) -> float:
    """The log probability of a graph that runs through the sequences in turn.

    Its posteriors, times `weight`, are added to `posteriors`.
    """
    if graph.has_epsilons:  # merging removes them, but a minibatch may be a single example
        graph = concatenated([graph])
    _check_labels(graph, scores.shape[1])
    if on_device(scores):
        graph, rows, pdfs, slots = narrowed(graph, sequences, scores.shape)
        narrow, narrow_posteriors = np.zeros((2, len(scores), slots.max(initial=0) + 1), np.float32)
        narrow[rows, slots] = to_host(scores[rows, pdfs])
        log_prob = aligned_sum(graph, sequences, narrow, narrow_posteriors, weight)
        if posteriors is not None:
            posteriors[rows, pdfs] += to_device_of(posteriors, narrow_posteriors[rows, slots])
        return log_prob
    total = _sums.aligned(_arrays(graph), scores, posteriors, sequences, weight)
    if total is None or graph.start:
        raise NnetkitError(f"the supervision is not a sorted graph of {len(scores)} frames")
    return total


def sequence_sums(
    graphs: Sequence[Acceptor],
    lengths: Sequence[int],
    scores: FloatArray,
    posteriors: FloatArray | None,
    weight: float = 1.0,
) -> float:
    """Likewise with a graph for each sequence, whose paths take its first `lengths[n]` frames."""
    frames, count = len(scores) // len(graphs), len(graphs)
    if len(lengths) != count or not 0 <= min(lengths) <= max(lengths) <= frames:
        raise NnetkitError(f"each of {count} sequences needs a length of at most {frames}")
    cells = (frames + 1) * max(graph.num_states for graph in graphs)
    if cells > _MAX_CELLS:
        raise NnetkitError(f"a sequence of {frames} frames is too long for its graph; split it")
    bundle: Callable[..., float] = _sums.bundle
    most_cells = _BUNDLE_CELLS
    if on_device(scores):
        from nnetkit.backends.cuda.graph_sums import bundle_sum

        bundle, most_cells = bundle_sum, _DEVICE_BUNDLE_CELLS
    size = max(1, most_cells // cells)

    def sum_from(first: int) -> float:
        group = graphs[first : first + size]
        sizes = [graph.num_states for graph in group]
        offsets = np.cumsum([0, *sizes[:-1]])
        moved = [
            (g.final_costs, g.sources + at, g.targets + at, g.labels, g.costs)
            for g, at in zip(group, offsets)
        ]
        union = Acceptor(0, *map(np.concatenate, zip(*moved)))  # type: ignore[arg-type]
        _check_labels(union, scores.shape[1])
        # For each state, the graph of the bundle that it belongs to.
        owners = _int32(np.arange(len(group)).repeat(sizes))
        starts = _int32(offsets + np.array([graph.start for graph in group]))
        ends = _int32(lengths[first : first + size])
        return bundle(
            _arrays(union), owners, starts, ends, first, scores, posteriors, count, weight
        )

    return sum(share_out(sum_from, range(0, count, size)))


class Denominator:
    """All phone sequences. A chunk may start in any state, as often as that is visited."""

    def __init__(self, graph: Acceptor) -> None:
        self.graph = graph
        self.initial = mean_occupancy(graph)
        self._arcs = (*_arc_table(graph.reversed()), *_arc_table(graph))
        self._on_devices: dict[tuple[int, int], DeviceDenominator] = {}

    def sum(
        self,
        sequences: int,
        scores: FloatArray,
        posteriors: FloatArray | None,
        weight: float = 1.0,
        leak: float = 1e-5,
    ) -> float:
        """The log probability. `posteriors` is set to `weight` times the posteriors."""
        _check_labels(self.graph, scores.shape[1])
        if on_device(scores):
            return self._on_device_of(scores).sum(sequences, scores, posteriors, weight, leak)
        sum_from = partial(
            _sums.denominator,
            *self._arcs,
            self.initial,
            leak,
            scores,
            posteriors,
            sequences,
            weight,
        )
        return sum(share_out(sum_from, range(0, sequences, _sums.SEQUENCES_AT_ONCE)))

    def _on_device_of(self, scores: Any) -> DeviceDenominator:
        from nnetkit.backends.cuda.graph_sums import ArcList, DeviceDenominator

        key = scores.device.id, scores.shape[1]
        if key not in self._on_devices:
            arcs = ArcList(*_arrays(self.graph)[:4])
            self._on_devices[key] = DeviceDenominator(arcs, self.initial, scores.shape[1])
        return self._on_devices[key]


def _arc_table(graph: Acceptor) -> tuple[IntArray, IntArray]:
    """Each state's first arc, and the arcs as the C struct of target, pdf and probability."""
    probabilities = np.exp(-graph.costs).view(np.int32)
    columns = graph.targets, graph.labels - 1, probabilities
    return _int32(graph.arc_starts), _int32(np.stack(columns, 1))
