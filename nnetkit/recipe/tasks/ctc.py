"""Trains an acoustic model to emit words or characters by CTC, which needs no alignments."""

from __future__ import annotations

import os
import unicodedata
from contextlib import suppress

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.decode.ctc import Units, best_path
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic.corpus import TrainingUtterance
from nnetkit.recipe.acoustic.starting_model import is_chain_model
from nnetkit.recipe.acoustic.task import AcousticTask
from nnetkit.recipe.data_folder import DataFolder, KeyedFile
from nnetkit.recipe.records import write_text
from nnetkit.recipe.run_folder import RunFolder, plain_path
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.making import ctc_example, ctc_frames_needed
from nnetkit.train.egs.splitting import ContextOptions
from nnetkit.train.objectives.ctc import CtcObjective


class CtcTask(AcousticTask):
    name = "ctc"
    units: Units

    def label(self, data: DataFolder) -> tuple[dict[str, list[int]], int]:
        init = self.experiment.init
        if init.model and is_chain_model(init.model):
            self._check_conversion()
        if self.experiment.keeps_outputs or init.units:
            self.units = self._units_of_model()
        else:
            self.units = self._units_of_text(data.text)
        return {key: self._encode(data.text, key) for key in data.keys}, len(self.units)

    def _check_conversion(self) -> None:
        """A chain model becomes a CTC one only if the user asks for a new output."""
        fact = f"{self.settings.place('init.model')}: {self.experiment.init.model} is a chain model"
        remedy = "to keep it one, use nnet-adapt, or the task chain with a lexicon"
        if self.experiment.keeps_outputs:
            raise NnetkitError(f"{fact}; {remedy}; to make it a CTC model, set init.replace-output")
        log.warn(f"{fact}, and becomes a CTC model that its graph does not fit; {remedy}")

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

    def write_units(self, folder: RunFolder, utterances: list[TrainingUtterance]) -> None:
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

    def spoken_words(self, transcripts: list[list[int]]) -> list[str]:
        return self.units.decode(self._joined(transcripts))

    def recognized_words(self, output: FloatArray) -> list[str]:
        return self.units.decode(best_path(output))
