"""Connectionist temporal classification, on the examples that `ctc_example` makes."""

from __future__ import annotations

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.arrays import FloatArray, IntArray
from nnetkit.base.devices import to_device_of, to_host
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.indexes import Indexes
from nnetkit.fst.acceptor import Acceptor
from nnetkit.nnet.network import Nnet
from nnetkit.train.egs.example import Example, NnetIo
from nnetkit.train.egs.making import BLANK
from nnetkit.train.egs.sparse import SparseMatrix
from nnetkit.train.objectives.graph_sums import sequence_sums
from nnetkit.train.objectives.objective import Matrices, Score, targets_of

_LOWEST_EXPONENT = -30.0  # keeps denormal numbers out of the derivatives


def ctc_graph(labels: IntArray) -> Acceptor:
    """Even states emit the blank, and state 2i + 1 emits label i. State 0 is the start."""
    emits = np.full(2 * len(labels) + 1, BLANK)
    emits[1::2] = labels
    states = np.arange(len(emits))
    skips = states[1:-2:2][labels[:-1] != labels[1:]]  # only equal labels need a blank between
    sources = np.concatenate((states, states[:-1], skips))
    targets = np.concatenate((states, states[1:], skips + 2))
    finals = np.where(states >= len(states) - 2, 0, np.inf)
    return Acceptor.from_arcs(0, finals, sources, targets, emits[targets] + 1, 0 * sources)


class CtcObjective:
    """Normalizes the outputs itself, so the network may end with or without a log-softmax."""

    def __init__(self, nnet: Nnet) -> None:
        self.nnet = nnet

    def outputs(self, minibatch: Example) -> dict[str, Indexes]:
        return {part.name: part.indexes for part in targets_of(self.nnet, minibatch)}

    def evaluate(
        self, minibatch: Example, outputs: Matrices, derivs: Matrices, rng: np.random.Generator
    ) -> dict[str, Score]:
        return {
            part.name: _ctc(part, outputs[part.name], derivs.get(part.name))
            for part in targets_of(self.nnet, minibatch)
        }


def _unpacked(part: NnetIo) -> tuple[IntArray, FloatArray]:
    """The label and the weight in each row, as frames x sequences."""
    values, sequences = part.values, int(ix.n_of(part.indexes).max()) + 1
    regular = np.array_equal(part.indexes, ix.grid(ix.t_of(part.indexes[::sequences]), sequences))
    if regular and isinstance(values, SparseMatrix) and np.diff(values.starts).max() <= 1:
        shape = values.shape[0] // sequences, sequences
        labels, weights = np.full(shape, BLANK), np.zeros(shape, np.float32)
        labels.flat[values.entry_rows] = values.labels
        weights.flat[values.entry_rows] = values.weights
        if ((weights[1:] == weights[:-1]) | (weights[1:] == 0)).all():
            return labels, weights
    raise NnetkitError(f"{quoted(part.name)} does not hold CTC labels; see nnet-get-ctc-egs")


def _ctc(part: NnetIo, output: FloatArray, deriv: FloatArray | None) -> Score:
    labels, weights = _unpacked(part)
    # The log-softmax is `shifted` minus the log of `norms`. The graphs score the first term, and
    # the second is the same on every path.
    shifted = output - output.max(1, keepdims=True)
    exponentials = np.exp(np.maximum(shifted, _LOWEST_EXPONENT))
    norms = exponentials.sum(1, keepdims=True)
    if deriv is not None:
        np.multiply(exponentials, to_device_of(norms, -weights.reshape(-1, 1)) / norms, out=deriv)
    total = -float(np.log(to_host(norms), dtype=np.float64).ravel() @ weights.ravel())
    for weight in np.unique(weights[0][weights[0] != 0]).tolist():
        # A sequence of another weight takes part with no frames and no labels.
        lengths = (weights == weight).sum(0).tolist()
        kept = (column[:length] for column, length in zip(labels.T, lengths))
        graphs = [ctc_graph(column[column != BLANK]) for column in kept]
        total += weight * sequence_sums(graphs, lengths, shifted, deriv, weight)
    return Score(total, float(weights.sum(dtype=np.float64)))
