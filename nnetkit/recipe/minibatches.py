"""Cuts an epoch into minibatches. They follow from the seed and the epoch alone, so that a run
can resume anywhere, and parallel jobs agree without talking to each other."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from nnetkit.decode.ctc import Units
from nnetkit.recipe.augment import augmented, stretched
from nnetkit.recipe.corpus import Corpus, Utterance
from nnetkit.recipe.experiment import AugmentSettings, Experiment
from nnetkit.train.egs.example import Example
from nnetkit.train.egs.making import ctc_example, ctc_frames_needed
from nnetkit.train.egs.merging import merge
from nnetkit.train.egs.splitting import ContextOptions

# Every padded length is a computation to compile, so they are this far apart.
_LENGTH_RATIO = 1.25
_SHORTEST_OUTPUT = 8
_OPEN_ROWS = 4  # that are still offered utterances while joining


class Piece(NamedTuple):
    utterance: Utterance
    kept: slice  # its frames that are left after trimming
    frames: int  # how many those are stretched to


Row = list[Piece]  # one sequence of a minibatch


class Batch(NamedTuple):
    rows: list[Row]
    frames: int
    name: str
    seed: tuple[int, ...] | None  # of its augmentation, if it has any


def _frames(row: Row) -> int:
    return sum(piece.frames for piece in row)


class Minibatches:
    def __init__(
        self, corpus: Corpus, experiment: Experiment, units: Units, context: tuple[int, int]
    ) -> None:
        self._corpus, self._experiment, self._units = corpus, experiment, units
        self._step = experiment.frame_subsampling_factor
        self._context = ContextOptions(*context, self._step)
        self._planned: tuple[int, list[Batch]] = (-1, [])

    def of_epoch(self, epoch: int) -> list[Batch]:
        if self._planned[0] != epoch:
            seed = self._experiment.seed
            rng = np.random.default_rng([seed, epoch])
            rows = self._rows(self._corpus.train, self._experiment.augment, rng)
            groups = list(self._groups(rows, fill=True))
            shuffled = enumerate((groups[old] for old in rng.permutation(len(groups))), 1)
            batches = [
                Batch(rows, frames, f"{n} of epoch {epoch + 1}", (seed, epoch, n))
                for n, (rows, frames) in shuffled
            ]
            self._planned = epoch, batches
        return self._planned[1]

    def for_validation(self) -> list[Batch]:
        rows = self._rows(self._corpus.valid, AugmentSettings(), np.random.default_rng(0))
        groups = enumerate(self._groups(rows, fill=False), 1)
        return [Batch(rows, frames, f"{n} of the validation", None) for n, (rows, frames) in groups]

    def _rows(
        self, utterances: Sequence[Utterance], augment: AugmentSettings, rng: np.random.Generator
    ) -> list[Row]:
        limit = self._experiment.train.join_frames
        factors = (1 + augment.stretch * rng.uniform(-1, 1, len(utterances))).tolist()
        cuts = (augment.trim * rng.random((len(utterances), 2)) ** 2).tolist()  # mostly small
        by_speaker: dict[str, list[Row]] = defaultdict(list)
        for number in rng.permutation(len(utterances)).tolist():
            utterance = utterances[number]
            head, tail = (int(share * utterance.frames) for share in cuts[number])
            # Where it meets the one before, CTC may need a frame for a space or a blank.
            outputs = ctc_frames_needed(utterance.labels) + bool(limit)
            fewest = outputs * self._step if limit or augment.stretch or augment.trim else 1
            frames = max(1, fewest, round((utterance.frames - head - tail) * factors[number]))
            piece = Piece(utterance, slice(head, utterance.frames - tail), frames)
            rows = by_speaker[utterance.speaker]
            roomy = (row for row in rows[-_OPEN_ROWS:] if _frames(row) + frames <= limit)
            if row := next(roomy, None):
                row.append(piece)
            else:
                rows.append([piece])
        rows = [row for each in by_speaker.values() for row in each]
        return [rows[number] for number in rng.permutation(len(rows)).tolist()]

    def _padded(self, row: Row) -> int:
        outputs = max(_SHORTEST_OUTPUT, math.ceil(self._experiment.train.join_frames / self._step))
        needed = _frames(row)
        while outputs * self._step < needed:
            outputs = math.ceil(outputs * _LENGTH_RATIO)
        return outputs * self._step

    def _groups(self, rows: list[Row], fill: bool) -> Iterator[tuple[list[Row], int]]:
        """With `fill`, the last one repeats rows to keep the size that the others have."""
        rows, start = sorted(rows, key=self._padded, reverse=True), 0
        while start < len(rows):
            frames = self._padded(rows[start])
            size = min(len(rows), max(1, self._experiment.train.minibatch_frames // frames))
            group = rows[start : start + size]
            if fill and len(group) < size:
                fitting = [row for row in rows if _frames(row) <= frames]
                group = (group + fitting * size)[:size]
            yield group, frames
            start += size

    def labels(self, row: Row) -> list[int]:
        labels: list[int] = []
        for utterance, _, _ in row:
            if self._units.space and labels and utterance.labels:
                labels.append(self._units.space)
            labels += utterance.labels
        return labels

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
                parts.append(
                    augmented(features, self._experiment.augment, rng) if rng else features
                )
            labels, ivector = self.labels(row), self._corpus.ivector(row[0].utterance)
            examples.append(
                ctc_example(
                    np.concatenate(parts),
                    labels,
                    len(self._units),
                    self._context,
                    batch.frames,
                    ivector,
                )
            )
        keys = broken or [piece.utterance.key for row in batch.rows for piece in row]
        return f"{batch.name}: {' '.join(dict.fromkeys(keys))}", merge(examples)
