"""Makes examples from the features and targets of an utterance."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.fst.acceptor import Acceptor
from nnetkit.train.egs.example import Example, NnetIo, Supervision, timed_io
from nnetkit.train.egs.sparse import SparseMatrix
from nnetkit.train.egs.splitting import Chunk, ContextOptions
from nnetkit.train.egs.values import Values, padded_rows

BLANK = 0


def chunk_example(
    feats: Values, chunk: Chunk, targets: Values, step: int, ivector: FloatArray | None = None
) -> Example:
    """`targets` has a row for each of the chunk's output frames."""
    ios = input_ios(feats, chunk.first, chunk.length, chunk.left, chunk.right, ivector)
    return Example((*ios, timed_io("output", 0, targets, step)))


def input_ios(
    feats: Values, first: int, length: int, left: int, right: int, ivector: FloatArray | None
) -> tuple[NnetIo, ...]:
    """The inputs for `length` frames from `first`, with their context on the left and right."""
    if left + length + right < 1:
        raise NnetkitError(f"the negative context leaves nothing of {length} input frames")
    frames = timed_io("input", -left, padded_rows(feats, first - left, left + length + right))
    if ivector is None:
        return (frames,)
    return frames, timed_io("ivector", 0, ivector.reshape(1, -1))


def chunk_labels(
    posterior: Sequence[Sequence[tuple[int, float]]], num_classes: int, chunk: Chunk, step: int
) -> SparseMatrix:
    """From a posterior of the whole utterance, with an entry for each output frame."""
    first, count = chunk.first // step, chunk.length // step
    rows = list(posterior[first : first + count])
    labels = SparseMatrix.from_rows(num_classes, rows + [[]] * (count - len(rows)))
    return labels._replace(weights=labels.weights * chunk.weights[labels.entry_rows])


def end_to_end_supervision(
    numerator: Acceptor, num_frames: int, num_pdfs: int, subsampling: int
) -> Supervision:
    """For a whole utterance of `num_frames` output frames."""
    indexes, weights = ix.grid(subsampling * np.arange(num_frames)), np.ones(num_frames, np.float32)
    return Supervision("output", indexes, 1.0, 1, num_frames, num_pdfs, True, (numerator,), weights)


def ctc_frames_needed(labels: Sequence[int]) -> int:
    """A frame for each label, and a blank between equal neighbours."""
    return len(labels) + sum(a == b for a, b in pairwise(labels))


def ctc_example(
    feats: Values,
    labels: Sequence[int],
    num_classes: int,
    context: ContextOptions,
    num_frames: int = 0,
    ivector: FloatArray | None = None,
) -> Example:
    """A whole utterance, padded to `num_frames` input frames so that it can be merged.

    It is a plain example. The first rows of its output hold the labels, the other rows of the
    utterance hold the blank, and the rows of the padding are empty.
    """
    step = context.frame_subsampling_factor
    real = -(-feats.shape[0] // step)  # output frames, without the padding and then with it
    rows = max(real, -(-num_frames // step))
    if not all(BLANK < label < num_classes for label in labels):
        raise NnetkitError(f"CTC labels must be from 1 to {num_classes - 1}; 0 is the blank")
    if real < max(1, ctc_frames_needed(labels)):
        raise NnetkitError(f"{real} output frames are too few for {len(labels)} labels")
    entries = np.full(real, BLANK, np.int32)
    entries[: len(labels)] = labels
    weights = np.ones(real, np.float32)
    targets = SparseMatrix(num_classes, np.arange(rows + 1).clip(0, real), entries, weights)
    chunk = Chunk(0, rows * step, context.left_context, context.right_context, weights)
    return chunk_example(feats, chunk, targets, step, ivector)
