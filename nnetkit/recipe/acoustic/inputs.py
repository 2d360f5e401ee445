"""What an acoustic model's run is begun from: the data folder, its features and i-vectors."""

from __future__ import annotations

import math
import os
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.io.holders import MATRIX
from nnetkit.io.scripts import ValueLoader
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic.corpus import TrainingUtterance, checksum
from nnetkit.recipe.acoustic.digests import audio_digest, matrices_digest, table_digest
from nnetkit.recipe.acoustic.features import check_features, compute_features
from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.data_folder import KeyedFile, read_data_folder
from nnetkit.recipe.records import Record
from nnetkit.recipe.settings_file import SettingsFile


class SpeechInputs:
    """Making one checks everything that can be checked without computing features."""

    def __init__(self, experiment: AcousticExperiment, data_folder: Path) -> None:
        self._experiment = experiment
        self.data = read_data_folder(data_folder, with_audio=experiment.computes_features)
        self.feat_dim = check_features(experiment.features, self.data)
        self._ivectors = None
        if experiment.features.ivectors:
            self._ivectors = KeyedFile(
                Path(experiment.features.ivectors), "utterance archive:offset"
            )
            self.data.text.require_keys_in(self._ivectors)

    def check_ivectors(self, nnet: Nnet, settings: SettingsFile) -> None:
        if nnet.find_node("ivector") is None:
            expected = "none, since the network takes no i-vectors"
            settings.require(not self._ivectors, "features.ivectors", expected)
        else:
            expected = "the scp of ivector-extract-online2, since the network takes i-vectors"
            settings.require(self._ivectors, "features.ivectors", expected)

    def digests(self) -> Record:
        data = self.data
        digests = {
            "data.text": table_digest(data.text),
            "data.utt2spk": table_digest(data.utt2spk),
            "data.segments": table_digest(data.segments),
            "data.ivectors": matrices_digest(self._ivectors),
        }
        if self._experiment.computes_features:
            return digests | {"data.audio": audio_digest(data.sources)}
        return digests | {"data.features": matrices_digest(data.sources)}

    def utterances(
        self,
        labels: dict[str, list[int]],
        outputs_needed: Callable[[list[int]], int],
        run_folder: Path,
        cmd: str,
        jobs: int,
    ) -> list[TrainingUtterance]:
        """Those that are long enough for their labels. This computes the features, if need be."""
        data, experiment = self.data, self._experiment
        places, root = data.sources.lines, ""
        if experiment.computes_features:
            places = compute_features(experiment.features, data, run_folder, cmd, jobs)
            root = os.fspath(run_folder)
        utterances = []
        with closing(ValueLoader(MATRIX, os.fspath(data.sources.path), True)) as loader:
            for key in log.progress(data.keys, total=len(labels)):
                features = np.empty((0, 0), np.float32)  # the tools leave out very short audio
                if place := places.get(key):
                    location = os.path.join(root, place.location)
                    features = loader.load(place._replace(location=location))
                if not self._is_usable(key, features.shape, outputs_needed(labels[key])):
                    continue
                utterance = TrainingUtterance(
                    key=key,
                    speaker=data.utt2spk.words(key)[0],
                    frames=len(features),
                    labels=labels[key],
                    features=places[key].location,
                    ivectors=self._ivectors.lines[key].location if self._ivectors else "",
                    checksum=checksum(features),
                )
                utterances.append(utterance)
        if not utterances:
            raise NnetkitError(
                f"no utterance of {data.text.path.parent} is long enough for its text; "
                "lower frame-subsampling-factor"
            )
        if skipped := len(labels) - len(utterances):
            log.warn(f"skipped {skipped} of {len(labels)} utterances")
        return utterances

    def _is_usable(self, key: str, shape: tuple[int, ...], outputs_needed: int) -> bool:
        frames, dim = shape
        if frames and dim != self.feat_dim:
            problem = f"the features have dimension {dim}, but the network takes {self.feat_dim}"
            raise self.data.sources.error(self.data.source_of(key), problem)
        if (
            frames
            and math.ceil(frames / self._experiment.frame_subsampling_factor) >= outputs_needed
        ):
            return True
        log.warn(f"skipping {self.data.text.place(key)}: {frames} frames are too few for its text")
        return False
