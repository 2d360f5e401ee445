"""The utterances of a run: where their features are, their lengths and their labels."""

from __future__ import annotations

import os
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io.holders import MATRIX
from nnetkit.io.scripts import ScriptLine, ValueLoader
from nnetkit.io.text import encode_text
from nnetkit.recipe.records import read_records, write_records


class TrainingUtterance(NamedTuple):
    key: str
    speaker: str
    frames: int
    labels: list[int]
    features: str  # a place as in an scp; for those that the run computed, within its folder
    ivectors: str  # the same, or empty
    held_out: bool = False
    checksum: int | None = None  # of the features; runs of format version 1 have none


def checksum(features: FloatArray) -> int:
    return zlib.crc32(features.tobytes())


def write_corpus(
    path: Path, utterances: Sequence[TrainingUtterance], valid_share: float
) -> list[TrainingUtterance]:
    """Returns them with the held-out ones marked. Names choose those, so all seeds agree."""
    keys = sorted((each.key for each in utterances), key=lambda key: zlib.crc32(encode_text(key)))
    held_out = set(keys[: int(valid_share * len(keys))])
    marked = [each._replace(held_out=each.key in held_out) for each in utterances]
    write_records(path, [each._asdict() for each in marked])
    log.info(
        f"{len(utterances) - len(held_out)} utterances for training and {len(held_out)} for "
        f"validation, {sum(each.frames for each in utterances)} frames in all"
    )
    return marked


class SpeechCorpus:
    """Features stay on disk, and are read when a minibatch needs them."""

    def __init__(self, path: Path, has_own_features: bool) -> None:
        try:
            utterances = [TrainingUtterance(**record) for record in read_records(path)]
        except TypeError:
            raise NnetkitError(f"{path} is damaged; start again with --restart") from None
        self.train = [each for each in utterances if not each.held_out]
        self.valid = [each for each in utterances if each.held_out]
        self._feature_root = os.fspath(path.parent) if has_own_features else ""
        self._line_numbers = {each.key: number for number, each in enumerate(utterances, 1)}
        self._features = ValueLoader(MATRIX, str(path), True)
        self._ivectors = ValueLoader(MATRIX, str(path), True)

    def close(self) -> None:
        self._features.close()
        self._ivectors.close()

    def _line(self, utterance: TrainingUtterance, location: str) -> ScriptLine:
        return ScriptLine(utterance.key, location, self._line_numbers[utterance.key])

    def features(self, utterance: TrainingUtterance) -> FloatArray:
        location = os.path.join(self._feature_root, utterance.features)
        values: FloatArray = self._features.load(self._line(utterance, location))
        if len(values) != utterance.frames or utterance.checksum not in (None, checksum(values)):
            raise NnetkitError(
                f"{location} has changed since training began; start again with --restart"
            )
        return values

    def ivector(self, utterance: TrainingUtterance) -> FloatArray | None:
        """The last of its online i-vectors, which has seen the most."""
        if not utterance.ivectors:
            return None
        return np.asarray(self._ivectors.load(self._line(utterance, utterance.ivectors))[-1])
