"""Trains an acoustic model to emit words or characters by CTC, which needs no alignments."""

from __future__ import annotations

import math
import os
import unicodedata
from contextlib import suppress

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError
from nnetkit.decode.ctc import Units, best_path
from nnetkit.decode.error_rate import word_errors
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic.minibatches import row_frames, row_transcripts
from nnetkit.recipe.acoustic.task import AcousticTask
from nnetkit.recipe.data_folder import DataFolder, KeyedFile
from nnetkit.recipe.records import Record, write_text
from nnetkit.recipe.run_folder import RunFolder, plain_path
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.making import ctc_example, ctc_frames_needed
from nnetkit.train.egs.splitting import ContextOptions
from nnetkit.train.evaluation import evaluate
from nnetkit.train.objectives.ctc import CtcObjective
from nnetkit.train.objectives.objective import Matrices, Score
from nnetkit.train.runner import Runner


class CtcTask(AcousticTask):
    name = "ctc"
    units: Units

    def label(self, data: DataFolder) -> tuple[dict[str, list[int]], int]:
        init = self.experiment.init
        has_new_output = not init.model or init.replace_output or self.experiment.network
        if has_new_output and not init.units:
            self.units = self._units_of_text(data.text)
        else:
            self.units = self._units_of_model()
        return {key: self._encode(data.text, key) for key in data.keys}, len(self.units)

    def _units_of_text(self, text: KeyedFile) -> Units:
        words = {
            unicodedata.normalize("NFC", word) for key in text.lines for word in text.words(key)
        }
        if not words:
            raise NnetkitError(f"{text.path} has keys, but no words")
        return Units.of_words(words, self.experiment.units == "characters")

    def _units_of_model(self) -> Units:
        init = self.experiment.init
        path = plain_path(init.units or os.path.join(os.path.dirname(init.model), "units.txt"))
        if not path.exists():
            raise NnetkitError(
                f"{self.settings.place('init.model')}: there is no {path} to say what the model's "
                "outputs mean; set init.units, or init.replace-output if it is not a CTC model"
            )
        units = Units.read(os.fspath(path))
        kind = "characters" if units.space else "words"
        self.settings.require(self.experiment.units == kind, "units", f"{kind}, as in {path}")
        return units

    def _encode(self, text: KeyedFile, key: str) -> list[int]:
        """Our units are composed (NFC), but those of a model to fine-tune may be in any form."""
        words = text.words(key)
        for form in ("NFC", "NFD"):
            with suppress(NnetkitError):
                return self.units.encode([unicodedata.normalize(form, word) for word in words])
        try:
            return self.units.encode(words)
        except NnetkitError as error:
            remedy = "correct the text, or set init.replace-output to learn new units"
            raise text.error(key, f"{error}; {remedy}") from None

    def write_units(self, folder: RunFolder) -> None:
        write_text(folder / "units.txt", self.units.text())

    def read_units(self, folder: RunFolder) -> None:
        self.units = Units.read(os.fspath(folder / "units.txt"))

    def outputs_needed(self, labels: list[int]) -> int:
        return ctc_frames_needed(labels)

    def example(
        self,
        features: FloatArray,
        transcripts: list[list[int]],
        context: ContextOptions,
        frames: int,
        ivector: FloatArray | None,
    ) -> Example:
        labels = self._joined(transcripts)
        return ctc_example(features, labels, len(self.units), context, frames, ivector)

    def _joined(self, transcripts: list[list[int]]) -> list[int]:
        labels: list[int] = []
        for transcript in transcripts:
            if self.units.space and labels and transcript:
                labels.append(self.units.space)
            labels += transcript
        return labels

    def objective(self, nnet: Nnet) -> CtcObjective:
        return CtcObjective(nnet)

    def score_held_out(self, runner: Runner) -> Record:
        """The loss per output frame, and the best path's word errors in percent."""
        objective = _OutputKeepingObjective(runner.nnet)
        score, errors, words = Score(), 0, 0
        for batch in self.minibatches.for_validation():
            totals = evaluate(runner, objective, [self.minibatches.load(batch)])
            if totals.skipped:
                continue
            score += totals.scores["output"]
            outputs = objective.output.reshape(-1, len(batch.rows), len(self.units))  # time first
            for number, row in enumerate(batch.rows):
                length = math.ceil(row_frames(row) / self.experiment.frame_subsampling_factor)
                reference = self.units.decode(self._joined(row_transcripts(row)))
                hypothesis = self.units.decode(best_path(outputs[:length, number]))
                errors += sum(word_errors(reference, hypothesis))
                words += len(reference)
        if not score.weight:
            return {}
        return {"valid_loss": -score.mean, "valid_wer": 100 * errors / max(1, words)}


class _OutputKeepingObjective(CtcObjective):
    """Lets validation decode the output that the loss was computed from."""

    output: FloatArray

    def evaluate(
        self, minibatch: Example, outputs: Matrices, derivs: Matrices, rng: np.random.Generator
    ) -> dict[str, Score]:
        self.output = to_host(outputs["output"]).copy()
        return super().evaluate(minibatch, outputs, derivs, rng)
