"""Objectives with a target for each frame: cross-entropy and squared error."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_device_of, to_host
from nnetkit.base.indexes import Indexes
from nnetkit.nnet.network import Nnet
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.sparse import SparseMatrix
from nnetkit.train.egs.values import Values, dense
from nnetkit.train.objectives.objective import Matrices, Score, inner, targets_of


class FrameObjective:
    """Each output node says which it has. `linear` is cross-entropy after a log-softmax.

    With `count_correct`, `correct[name]` sums two rows for the linear outputs: by class, the weight
    of the frames that were right, and of all.
    """

    def __init__(self, nnet: Nnet, count_correct: bool = False) -> None:
        self.nnet, self.count_correct = nnet, count_correct
        self.correct: dict[str, FloatArray] = {}

    def outputs(self, minibatch: Example) -> dict[str, Indexes]:
        return {part.name: part.indexes for part in targets_of(self.nnet, minibatch)}

    def is_linear(self, name: str) -> bool:
        return self.nnet.nodes[self.nnet.node_index(name)].objective == "linear"

    def evaluate(
        self, minibatch: Example, outputs: Matrices, derivs: Matrices, rng: np.random.Generator
    ) -> dict[str, Score]:
        scores = {}
        for name, _, targets in targets_of(self.nnet, minibatch):
            measure = _linear if self.is_linear(name) else _quadratic
            scores[name] = measure(targets, outputs[name], derivs.get(name))
            if self.count_correct and self.is_linear(name):
                counts = _correct(dense(targets), outputs[name])
                self.correct[name] = counts + self.correct.get(name, 0)
        return scores


def _linear(targets: Values, output: FloatArray, deriv: FloatArray | None) -> Score:
    if not isinstance(targets, SparseMatrix):
        values = to_device_of(output, dense(targets))
        if deriv is not None:
            deriv[...] = values
        return Score(inner(output, values), float(values.sum(dtype=np.float64)))
    entries, weights = (targets.entry_rows, targets.labels), targets.weights.astype(np.float64)
    if deriv is not None:
        deriv[...] = 0
        deriv[entries] = to_device_of(deriv, targets.weights)
    return Score(float(to_host(output[entries]) @ weights), float(weights.sum()))


def _quadratic(targets: Values, output: FloatArray, deriv: FloatArray | None) -> Score:
    error = np.subtract(to_device_of(output, dense(targets)), output, out=deriv)
    return Score(-0.5 * inner(error, error), len(error))


def _correct(targets: FloatArray, output: FloatArray) -> FloatArray:
    labels, weights = targets.argmax(1), targets.sum(1)
    is_right = to_host(output.argmax(1)) == labels
    right = np.bincount(labels, weights * is_right, targets.shape[1])
    return np.array([right, np.bincount(labels, weights, targets.shape[1])])
