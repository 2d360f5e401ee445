"""The utterances of a run: their features on disk, their lengths and their labels."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.decode.ctc import Units
from nnetkit.io.holders import MATRIX
from nnetkit.io.scripts import ScriptLine, ValueLoader
from nnetkit.io.tables import TableReader
from nnetkit.io.text import encode_text
from nnetkit.jobs.launch import PIPE, launch
from nnetkit.recipe.data_folder import DataFolder, KeyedFile
from nnetkit.recipe.experiment import Experiment
from nnetkit.recipe.records import read_records, write_records, write_text
from nnetkit.train.egs.making import ctc_frames_needed


class Utterance(NamedTuple):
    key: str
    speaker: str
    frames: int
    labels: list[int]
    features: str  # where they are
    ivectors: str
    held_out: bool = False


class Corpus:
    """Features stay on disk, and are read when a minibatch needs them."""

    def __init__(self, path: Path) -> None:
        try:
            utterances = [Utterance(**record) for record in read_records(path)]
        except TypeError:
            raise NnetkitError(f"{path} is damaged; start again with --restart") from None
        self.train = [each for each in utterances if not each.held_out]
        self.valid = [each for each in utterances if each.held_out]
        self._numbers = {each.key: number for number, each in enumerate(utterances, 1)}
        self._features, self._ivectors = (ValueLoader(MATRIX, str(path), True) for _ in range(2))

    def close(self) -> None:
        self._features.close()
        self._ivectors.close()

    def features(self, utterance: Utterance) -> FloatArray:
        line = ScriptLine(utterance.key, utterance.features, self._numbers[utterance.key])
        values: FloatArray = self._features.load(line)
        if len(values) != utterance.frames:
            raise NnetkitError(
                f"{utterance.features} has changed since training began; start again with --restart"
            )
        return values

    def ivector(self, utterance: Utterance) -> FloatArray | None:
        """The last of its online i-vectors, which has seen the most."""
        line = ScriptLine(utterance.key, utterance.ivectors, self._numbers[utterance.key])
        return np.asarray(self._ivectors.load(line)[-1]) if utterance.ivectors else None


def compute_features(
    data: DataFolder, experiment: Experiment, exp: Path, cmd: str, jobs: int
) -> dict[str, ScriptLine]:
    """Run the feature tools over parts of the data, and return where each result is."""
    folder, settings = exp.absolute() / "features", experiment.features
    folder.mkdir(exist_ok=True)
    keys = sorted(data.keys, key=data.source_of)
    jobs = min(jobs, len(keys))
    for job in range(jobs):
        part = keys[job * len(keys) // jobs : (job + 1) * len(keys) // jobs]
        recordings = dict.fromkeys(map(data.source_of, part))
        write_text(folder / f"wav.{job + 1}.scp", data.sources.subset(recordings))
        if data.segments:
            write_text(folder / f"segments.{job + 1}", data.segments.subset(part))

    def describe(job: str) -> tuple[Path, list[str]]:
        audio, cutting = f"scp:{folder}/wav.{job}.scp", []
        if data.segments:
            cutting = ["extract-segments", audio, f"{folder}/segments.{job}", "ark:-", PIPE]
        return exp / "log" / f"features.{job}.log", [
            *cutting,
            f"compute-{settings.type}-feats",
            *([f"--config={settings.config}"] if settings.config else []),
            "ark:-" if cutting else audio,
            f"ark:{folder}/feats.{job}.ark",  # `ark,scp:` cannot name a folder that has a comma
        ]

    launch(cmd, jobs, describe)
    lines = (line for job in range(jobs) for line in _places_in(folder / f"feats.{job + 1}.ark"))
    return {line.key: line for line in lines}


def _places_in(archive: Path) -> Iterator[ScriptLine]:
    with TableReader(f"ark:{archive}", MATRIX, allow_commands=False) as reader:
        for number, (key, _) in enumerate(reader, 1):
            yield ScriptLine(key, f"{archive}:{reader.offset}", number)


def labels_of(data: DataFolder, units: Units) -> dict[str, list[int]]:
    labels = {}
    for key in data.keys:
        try:
            labels[key] = units.encode(data.text.words(key))
        except NnetkitError as error:
            remedy = "correct the text, or set init.replace-output to learn new units"
            raise data.text.error(key, f"{error}; {remedy}") from None
    return labels


def write_corpus(
    path: Path,
    data: DataFolder,
    labels: dict[str, list[int]],
    features: dict[str, ScriptLine],
    ivectors: KeyedFile | None,
    experiment: Experiment,
    feat_dim: int,
) -> None:
    utterances, step = [], experiment.frame_subsampling_factor
    for key, frames in _lengths(data, features, feat_dim):
        if -(-frames // step) < max(1, ctc_frames_needed(labels[key])):
            reason = f"{frames} frames are too few for its {len(labels[key])} units"
            log.warn(f"skipping {data.text.place(key)}: {reason if frames else 'it has no frames'}")
            continue
        speaker, ivector = (
            data.utt2spk.words(key)[0],
            ivectors.lines[key].location if ivectors else "",
        )
        utterances.append(
            Utterance(key, speaker, frames, labels[key], features[key].location, ivector)
        )
    if not utterances:
        raise NnetkitError(
            f"no utterance of {data.text.path.parent} is long enough for its text; "
            "lower frame-subsampling-factor"
        )
    held_out = _held_out(utterances, experiment.train.valid_share)
    write_records(path, [u._replace(held_out=u.key in held_out)._asdict() for u in utterances])
    log.info(
        f"{len(utterances) - len(held_out)} utterances for training and {len(held_out)} for "
        f"validation, {sum(each.frames for each in utterances)} frames in all; "
        f"skipped {len(labels) - len(utterances)}"
    )


def _lengths(
    data: DataFolder, features: dict[str, ScriptLine], feat_dim: int
) -> Iterator[tuple[str, int]]:
    source = os.fspath(data.sources.path)
    with closing(ValueLoader(MATRIX, source, True)) as loader:
        for key in log.progress(data.keys, total=len(data.text.lines)):
            frames, dim = loader.load(features[key]).shape if key in features else (0, 0)
            if frames and dim != feat_dim:
                raise NnetkitError(
                    f"{source}, key {quoted(key)}: the features have dimension {dim}, "
                    f"but the network takes {feat_dim}"
                )
            yield key, frames


def _held_out(utterances: Sequence[Utterance], share: float) -> set[str]:
    """Chosen by their names, so that runs with other seeds are scored on the same ones."""
    keys = sorted((each.key for each in utterances), key=lambda key: zlib.crc32(encode_text(key)))
    return set(keys[: int(share * len(keys))])
