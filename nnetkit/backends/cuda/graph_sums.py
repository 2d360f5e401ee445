"""Forward-backward on the device. Row t * sequences + n of the scores is frame t of sequence n."""

from __future__ import annotations

import struct
from typing import Any, NamedTuple

import cupy
import numpy as np

from nnetkit.backends.cuda.launches import KernelMatrix, Launch, over_elements
from nnetkit.base.arrays import FloatArray, IntArray

_LOG_LIMIT = 30.0  # of the scores that the denominator exponentiates


class ArcList(NamedTuple):
    sources: IntArray
    targets: IntArray
    pdfs: IntArray
    costs: FloatArray


class _Grouped:
    """The kernels' Arcs: those of each key from 0 up to `count` stand together."""

    def __init__(self, arcs: ArcList, weights: FloatArray, keys: IntArray, count: int) -> None:
        order = np.argsort(keys, kind="stable")
        table = np.stack([*arcs[:3], weights.astype(np.float32).view(np.int32)], 1)
        starts = keys[order].searchsorted(np.arange(count + 1))
        self._arrays = [cupy.asarray(each.astype(np.int32)) for each in (starts, table[order])]
        self.argument = struct.pack("<QQ", *(each.data.ptr for each in self._arrays))


def _threads(states: int, most: int) -> tuple[int]:
    return (min(-(-states // 32) * 32, most),)


class DeviceDenominator:
    def __init__(self, arcs: ArcList, initial: FloatArray, pdfs: int) -> None:
        self._states, weights = len(initial), np.exp(-arcs.costs)
        self._entering = _Grouped(arcs, weights, arcs.targets, self._states)
        self._leaving = _Grouped(arcs, weights, arcs.sources, self._states)
        self._by_pdf = _Grouped(arcs, weights, arcs.pdfs, pdfs)
        self._initial = cupy.asarray(initial.astype(np.float32))

    def sum(self, sequences: int, scores: Any, out: Any, weight: float, leak: float) -> float:
        """The log probability. `out`, if given, is set to `weight` times the posteriors."""
        (rows, pdfs), states = scores.shape, self._states
        frames, grid = rows // sequences, over_elements(rows, pdfs)
        shapes = [(rows + sequences, states), (sequences, frames + 1), (rows, pdfs), (rows, states)]
        work = [cupy.empty(shape, np.float32) for shape in shapes[: 3 + (out is not None)]]
        alphas, scales, emitted, betas = [*map(KernelMatrix.of, work), KernelMatrix()][:4]
        log_probs = cupy.empty(sequences, np.float64)
        Launch("emissions", grid, emitted, KernelMatrix.of(scores), _LOG_LIMIT, rows, pdfs)()
        Launch(
            "denominator",
            ((sequences,), _threads(states, 1024)),
            *(log_probs, alphas, betas, scales, emitted),
            *(self._entering.argument, self._leaving.argument, self._initial),
            *(float(leak), states, frames),
        )()
        if out is not None:
            known = alphas, betas, emitted, self._by_pdf.argument
            name = "denominator_posteriors"
            Launch(name, grid, KernelMatrix.of(out), *known, float(weight), rows, pdfs)()
        return float(log_probs.get().sum())


def bundle_sum(
    graph: tuple[IntArray, IntArray, IntArray, FloatArray, FloatArray],
    owners: IntArray,
    starts: IntArray,
    lengths: IntArray,
    first: int,
    scores: Any,
    out: Any,
    sequences: int,
    weight: float,
) -> float:
    """The log probability of graphs side by side, for the sequences from `first` on.

    `graph` is their arcs and final costs, and `owners` the graph of each state, in order.
    `out` gains `weight` times the posteriors.
    """
    arcs, final_costs = ArcList(*graph[:4]), graph[4]
    count, states, frames = len(starts), len(final_costs), int(lengths.max())
    bounds = owners.searchsorted(np.arange(count + 1))
    columns = first + np.arange(count), lengths, bounds[:-1], bounds[1:], starts
    listed = cupy.asarray(np.stack(columns, 1).astype(np.int32))
    entering, leaving = (_Grouped(arcs, -arcs.costs, keys, states) for keys in arcs[1::-1])
    finals = cupy.asarray(final_costs.astype(np.float32))
    log_probs = cupy.empty(count, np.float64)
    alphas, betas = (cupy.empty((frames + 1, states), np.float64) for _ in range(2))
    known = log_probs, alphas, betas, KernelMatrix.of(scores), listed
    grid = (count,), _threads(int(np.diff(bounds).max()), 256)
    tables = entering.argument, leaving.argument, finals
    Launch("numerator", grid, *known, *tables, states, sequences)()
    if out is not None and frames and len(arcs.pdfs):
        pdfs = scores.shape[1]
        keys = owners[arcs.sources].astype(np.int64) * pdfs + arcs.pdfs
        distinct, numbers = np.unique(keys, return_inverse=True)
        groups = _Grouped(arcs, -arcs.costs, numbers, len(distinct))
        group_owners = cupy.asarray((distinct // pdfs).astype(np.int32))
        Launch(
            "numerator_posteriors",
            over_elements(frames, len(distinct)),
            *(KernelMatrix.of(out), *known, group_owners, groups.argument),
            *(float(weight), states, sequences, frames, len(distinct)),
        )()
    return float(log_probs.get().sum())
