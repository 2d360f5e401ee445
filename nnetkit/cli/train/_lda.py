"""Accumulates LDA statistics from plain or chain examples."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.base.options import ignored_option, option
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.tables import TableReader
from nnetkit.nnet.loading import load_model
from nnetkit.train.egs.editing import part_named
from nnetkit.train.egs.example import Example, NnetIo, Supervision
from nnetkit.train.egs.merging import Merger, MinibatchSizes
from nnetkit.train.egs.sparse import SparseMatrix
from nnetkit.train.egs.values import Values, dense
from nnetkit.train.lda import LdaStats, write_lda_stats
from nnetkit.train.members import is_batch_norm, members
from nnetkit.train.objectives.graph_sums import aligned_sum
from nnetkit.train.outputs import outputs_for
from nnetkit.train.runner import RunOptions


@dataclass
class LdaOptions:
    binary: bool = option(True, "Write the statistics in binary")
    rand_prune: float = ignored_option(0.0, "all frames are used, where Kaldi draws a sample")


def _posteriors(supervision: Supervision) -> SparseMatrix:
    """The weight of each pdf in each frame, where paths are scored by the graph's costs alone."""
    if supervision.end_to_end:
        if len(supervision.alignment) != len(supervision.indexes):
            raise NnetkitError("it is an end-to-end example, which has no label for each frame")
        rows = [[(pdf, 1.0)] for pdf in supervision.alignment]
        return SparseMatrix.from_rows(supervision.num_pdfs, rows)
    scores, posteriors = np.zeros((2, len(supervision.indexes), supervision.num_pdfs), np.float32)
    total = aligned_sum(supervision.graphs[0], supervision.num_sequences, scores, posteriors)
    if not np.isfinite(total):
        raise NnetkitError("its graph has no path")
    return SparseMatrix.from_dense(posteriors)


def _with_frame_targets(reader: TableReader[Example]) -> Iterator[tuple[str, Example]]:
    """Chain examples become plain ones."""
    for key, example in log.progress(reader, "eg"):
        with located(f"example {quoted(key, 200)}"):
            output = part_named(example, "output")
            if isinstance(output, Supervision):
                targets = NnetIo("output", output.indexes, _posteriors(output))
                inputs = [part for part in example.ios if not part.name.startswith("__")]
                example = Example((*inputs, targets))
        yield key, example


def _sparse(targets: Values) -> SparseMatrix:
    return targets if isinstance(targets, SparseMatrix) else SparseMatrix.from_dense(dense(targets))


def accumulate_lda_stats(
    arguments: list[str], holder: ObjectHolder[Example], options: LdaOptions
) -> None:
    """`arguments` name the network, the examples and the output."""
    nnet = load_model(arguments[0]).nnet
    # Minibatches are faster, but batch norm would give other features than it does in Kaldi.
    has_batch_norm = any(map(is_batch_norm, members(nnet).values()))
    merger = Merger(MinibatchSizes("1" if has_batch_norm else "1:64"))
    stats = None
    with TableReader(arguments[1], holder) as reader:
        merged = merger.minibatches(_with_frame_targets(reader))
        named = ((keys[0], minibatch) for keys, minibatch in merged)
        for _, minibatch, features in outputs_for(nnet, named, "output", RunOptions()):
            (posteriors,) = [_sparse(io.values) for io in minibatch.ios if io.name == "output"]
            stats = stats or LdaStats.zeros(posteriors.cols, features.shape[1])
            stats.add_frames(features, posteriors)
    if stats is None or not stats.counts.any():
        raise NnetkitError(f"{reader.name} has no frames with a label")
    write_lda_stats(stats, arguments[2], options.binary)
    log.info(f"Accumulated statistics of {stats.counts.sum():g} frames.")
