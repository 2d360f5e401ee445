"""Scores a network on the held-out utterances."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_host
from nnetkit.decode.ctc import best_path
from nnetkit.decode.error_rate import word_errors
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.learner import Run
from nnetkit.recipe.records import Record
from nnetkit.train.egs.example import Example
from nnetkit.train.evaluation import evaluate
from nnetkit.train.objectives.ctc import CtcObjective
from nnetkit.train.objectives.objective import Matrices, Score
from nnetkit.train.runner import Runner


class _KeepingOutput(CtcObjective):
    output: FloatArray

    def evaluate(
        self, minibatch: Example, outputs: Matrices, derivs: Matrices, rng: np.random.Generator
    ) -> dict[str, Score]:
        self.output = to_host(outputs["output"]).copy()
        return super().evaluate(minibatch, outputs, derivs, rng)


class Validator:
    """It keeps its compiled computations, so the network's values change and not the network."""

    def __init__(self, run: Run, nnet: Nnet) -> None:
        self._run, self._batches = run, run.minibatches.for_validation()
        self._runner, self._objective = Runner(nnet, run.own_running), _KeepingOutput(nnet)

    def metrics(self) -> Record:
        """The loss per output frame, and the best path's word errors in percent."""
        run, step = self._run, self._run.experiment.frame_subsampling_factor
        score, errors, words = Score(), 0, 0
        for batch in self._batches:
            totals = evaluate(self._runner, self._objective, [run.minibatches.load(batch)])
            if totals.skipped:
                continue
            score += totals.scores["output"]
            outputs = self._objective.output.reshape(-1, len(batch.rows), len(run.units))
            for number, row in enumerate(batch.rows):
                length = -(-sum(piece.frames for piece in row) // step)
                said = run.units.decode(run.minibatches.labels(row))
                heard = run.units.decode(best_path(outputs[:length, number]))
                errors, words = errors + sum(word_errors(said, heard)), words + len(said)
        if not score.weight:
            return {}
        return {"valid_loss": -score.mean, "valid_wer": 100 * errors / max(1, words)}
