"""Cuts an epoch into minibatches. They follow from the seed and the epoch alone, so that a run
can resume anywhere, and parallel jobs agree without talking to each other."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.recipe.acoustic.corpus import SpeechCorpus, TrainingUtterance
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.augment import AugmentSettings, augmented, stretched
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.merging import merge
from nnetkit.train.egs.splitting import ContextOptions

# Every padded length is a computation to compile, so they are this far apart.
_LENGTH_RATIO = 1.25
_SHORTEST_OUTPUT = 8
_OPEN_ROWS = 4  # an utterance may be joined to one of so many of its speaker's newest rows


class Excerpt(NamedTuple):
    """An utterance as one epoch uses it."""

    utterance: TrainingUtterance
    kept: slice  # its frames that are left after trimming
    frames: int  # how many those are stretched to


Row = list[Excerpt]  # one sequence of a minibatch: a speaker's utterances, end to end


class Batch(NamedTuple):
    """The plan of a minibatch, without its features."""

    rows: list[Row]
    frames: int  # which every row is padded to
    name: str
    seed: tuple[int, ...] | None  # of its augmentation, if it has any


class Supervisor(Protocol):
    """The part of making minibatches that depends on the objective."""

    def outputs_needed(self, labels: list[int]) -> int:
        """The fewest output frames in which the network can emit these labels."""

    def example(
        self,
        features: FloatArray,
        transcripts: list[list[int]],
        context: ContextOptions,
        frames: int,
        ivector: FloatArray | None,
    ) -> Example:
        """One sequence of `frames` frames, from the features and labels of joined utterances."""


def row_frames(row: Row) -> int:
    return sum(excerpt.frames for excerpt in row)


def row_transcripts(row: Row) -> list[list[int]]:
    return [excerpt.utterance.labels for excerpt in row]


class Minibatches:
    def __init__(
        self,
        corpus: SpeechCorpus,
        experiment: AcousticExperiment,
        supervisor: Supervisor,
        context: tuple[int, int],
    ) -> None:
        self._corpus, self._experiment, self._supervisor = corpus, experiment, supervisor
        self._subsampling = experiment.frame_subsampling_factor
        self._context = ContextOptions(*context, self._subsampling)
        self._planned: dict[int, list[Batch]] = {}  # only the latest epoch

    def of_epoch(self, epoch: int) -> list[Batch]:
        if epoch not in self._planned:
            seed = self._experiment.seed
            rng = np.random.default_rng([seed, epoch])
            rows = self._rows(self._corpus.train, self._experiment.augment, rng)
            groups = list(self._groups(rows, fill=True))
            shuffled = [groups[number] for number in rng.permutation(len(groups))]
            batches = [
                Batch(rows, frames, f"{number} of epoch {epoch + 1}", (seed, epoch, number))
                for number, (rows, frames) in enumerate(shuffled, 1)
            ]
            self._planned = {epoch: batches}
        return self._planned[epoch]

    def for_validation(self) -> list[Batch]:
        rows = self._rows(self._corpus.valid, AugmentSettings(), np.random.default_rng(0))
        return [
            Batch(rows, frames, f"{number} of the validation", None)
            for number, (rows, frames) in enumerate(self._groups(rows, fill=False), 1)
        ]

    def _rows(
        self,
        utterances: Sequence[TrainingUtterance],
        augment: AugmentSettings,
        rng: np.random.Generator,
    ) -> list[Row]:
        """Trim, stretch and join the utterances at random. Returns the rows in random order."""
        limit = self._experiment.train.join_frames
        factors = (1 + augment.stretch * rng.uniform(-1, 1, len(utterances))).tolist()
        cuts = (augment.trim * rng.random((len(utterances), 2)) ** 2).tolist()  # mostly small
        rows_of_speaker: dict[str, list[Row]] = defaultdict(list)
        for number in rng.permutation(len(utterances)).tolist():
            utterance = utterances[number]
            head, tail = (int(share * utterance.frames) for share in cuts[number])
            frames = round((utterance.frames - head - tail) * factors[number])
            if limit or augment.stretch or augment.trim:
                frames = max(frames, self._fewest_frames(utterance))
            excerpt = Excerpt(utterance, slice(head, utterance.frames - tail), frames)
            rows = rows_of_speaker[utterance.speaker]
            for row in rows[-_OPEN_ROWS:]:
                if row_frames(row) + frames <= limit:
                    row.append(excerpt)
                    break
            else:
                rows.append([excerpt])
        rows = [row for each in rows_of_speaker.values() for row in each]
        return [rows[number] for number in rng.permutation(len(rows)).tolist()]

    def _fewest_frames(self, utterance: TrainingUtterance) -> int:
        outputs = self._supervisor.outputs_needed(utterance.labels)
        if self._experiment.train.join_frames:
            outputs += 1  # for a space or a blank, where it meets the utterance before it
        return max(1, outputs * self._subsampling)

    def _padded_frames(self, row: Row) -> int:
        joined_outputs = math.ceil(self._experiment.train.join_frames / self._subsampling)
        outputs, needed = max(_SHORTEST_OUTPUT, joined_outputs), row_frames(row)
        while outputs * self._subsampling < needed:
            outputs = math.ceil(outputs * _LENGTH_RATIO)
        return outputs * self._subsampling

    def _groups(self, rows: list[Row], fill: bool) -> Iterator[tuple[list[Row], int]]:
        """The rows and the padded length of each minibatch, longest first.

        With `fill`, the last one repeats rows to keep the size that the others have.
        """
        rows, start = sorted(rows, key=self._padded_frames, reverse=True), 0
        while start < len(rows):
            frames = self._padded_frames(rows[start])
            size = min(len(rows), max(1, self._experiment.train.minibatch_frames // frames))
            group = rows[start : start + size]
            if fill and len(group) < size:
                fitting = [row for row in rows if row_frames(row) <= frames]
                group = (group + fitting * size)[:size]
            yield group, frames
            start += size

    def load(self, batch: Batch) -> tuple[str, Example]:
        """The minibatch and its name, which lists the utterances with NaN, or else all of them."""
        rng = np.random.default_rng(batch.seed) if batch.seed else None
        examples, broken = [], []
        for row in batch.rows:
            parts = []
            for utterance, kept, frames in row:
                features = self._corpus.features(utterance)
                if not np.isfinite(features).all():
                    broken.append(utterance.key)
                    features = np.full_like(features, np.nan)  # which no mask can hide
                features = stretched(features[kept], frames)
                if rng:
                    features = augmented(features, self._experiment.augment, rng)
                parts.append(features)
            ivector = self._corpus.ivector(row[0].utterance)
            example = self._supervisor.example(
                np.concatenate(parts), row_transcripts(row), self._context, batch.frames, ivector
            )
            examples.append(example)
        keys = broken or [excerpt.utterance.key for row in batch.rows for excerpt in row]
        return f"{batch.name}: {' '.join(dict.fromkeys(keys))}", merge(examples)
