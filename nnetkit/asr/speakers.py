"""From speech to a speaker's embedding, with Vosk's speaker model or a Kaldi x-vector folder."""

from __future__ import annotations

import threading
from pathlib import Path

import numpy as np

from nnetkit.asr.results import Segment
from nnetkit.base.arrays import BoolArray, FloatArray
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.features.pipeline import (
    FeaturePipeline,
    FeatureToolOptions,
    OnlineFeatures,
    spectral_features,
)
from nnetkit.features.transforms import transform
from nnetkit.features.vad import VadOptions, voiced_frames
from nnetkit.features.windowed_cmvn import SlidingCmvnOptions, sliding_cmvn
from nnetkit.io.conf_file import ConfFile
from nnetkit.io.holders import MATRIX, VECTOR
from nnetkit.io.scripts import read_value
from nnetkit.io.text import read_text
from nnetkit.nnet.config import apply_config, random_generator
from nnetkit.nnet.loading import load_model
from nnetkit.nnet.network import Nnet
from nnetkit.runtime.backends import DeviceOptions, chosen_backend
from nnetkit.runtime.inference import input_dims
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.utterance import UtteranceIo
from nnetkit.runtime.xvectors import XvectorExtractor, XvectorOptions

_VOSK_NETWORK, _KALDI_NETWORK = "final.ext.raw", "final.raw"
_VOSK_FEWEST_FRAMES = 50
_KALDI_CHUNK, _KALDI_SHORTEST_CHUNK = 10000, 25  # where the folder does not say
_CMN = SlidingCmvnOptions(cmn_window=300, center=True)  # Vosk and Kaldi's script both fix it


class SpeakerModel:
    """Threads share it. Nothing in the folder can run a command."""

    def __init__(self, folder: Path) -> None:
        self._is_vosk = (folder / _VOSK_NETWORK).is_file()
        path = folder / (_VOSK_NETWORK if self._is_vosk else _KALDI_NETWORK)
        if not path.is_file():
            raise NnetkitError(
                f"{folder} is not a speaker model's folder: it has neither Vosk's "
                f"{_VOSK_NETWORK} nor Kaldi's {_KALDI_NETWORK}"
            )
        nnet = load_model(str(path), allow_commands=False).nnet
        if self._is_vosk:
            self.fewest_frames = _VOSK_FEWEST_FRAMES
            chunks = XvectorOptions(-1, _VOSK_FEWEST_FRAMES)
        else:
            self.fewest_frames = 1  # Kaldi pads what is short
            chunks = XvectorOptions(
                _number_in(folder / "max_chunk_size", _KALDI_CHUNK),
                _number_in(folder / "min_chunk_size", _KALDI_SHORTEST_CHUNK),
            )
            _choose_output(nnet, folder / "extract.config")
        nnet.set_test_mode(True)
        with located(str(path)):
            backend = chosen_backend(nnet, DeviceOptions())
            self._extractor = XvectorExtractor(nnet, backend, chunks, CompileOptions())
        self._lock = threading.Lock()
        self.pipeline = _load_features(folder, path, input_dims(nnet)[0])
        self._vad = _load_vad(folder)
        self._whitening = _load_whitening(folder, nnet.node_dim(nnet.node_index("output")))

    def embedding(self, frames: FloatArray, is_speech: BoolArray | None = None) -> FloatArray:
        """`frames` come from `pipeline`. Without `is_speech`, their energy tells."""
        if is_speech is None:
            is_speech = voiced_frames(frames, self._vad)
        if (count := np.count_nonzero(is_speech)) < self.fewest_frames:
            shift = self.pipeline.frame_shift
            raise NnetkitError(
                f"it holds {count * shift:g} s of speech, and an embedding needs at least "
                f"{self.fewest_frames * shift:g} s"
            )
        if self._is_vosk:  # the pauses count for Kaldi's mean, but not for Vosk's
            speech = sliding_cmvn(frames[is_speech], _CMN)
        else:
            speech = sliding_cmvn(frames, _CMN)[is_speech]
        with self._lock:
            ((_, vector),) = self._extractor.compute([UtteranceIo("speech", speech)])
        if not self._whitening:
            return vector
        mean, matrix = self._whitening
        vector = transform((vector - mean)[None], matrix)[0]
        return vector / (np.sqrt(np.mean(vector**2)) or np.float32(1))


class SpeakerStream:
    """Hears the audio of a recognizer, and gives an embedding for each of its utterances."""

    def __init__(self, model: SpeakerModel, sample_rate: float, start_time: float = 0.0) -> None:
        self.features = OnlineFeatures(model.pipeline, sample_rate)
        self._model, self._start_time = model, start_time
        self._frames_done = 0

    def embedding(self, segment: Segment) -> tuple[FloatArray, int] | None:
        """From the frames of its words, with their number; None if they are too few.

        Segments must come in order, as the audio up to each one's end is forgotten.
        """
        available = self.features.available
        frames, _ = self.features.take(min(self._frame_at(segment.end), available))
        is_speech = np.zeros(len(frames), bool)
        for word in segment.words:
            is_speech[self._frame_at(word.start) : self._frame_at(word.end)] = True
        self._frames_done += len(frames)
        count = int(np.count_nonzero(is_speech))
        if count < self._model.fewest_frames:
            return None
        return self._model.embedding(frames, is_speech), count

    def _frame_at(self, time: float) -> int:
        """Counted from the first frame that is still held."""
        frame = round((time - self._start_time) / self._model.pipeline.frame_shift)
        return max(frame - self._frames_done, 0)


def _number_in(path: Path, default: int) -> int:
    if not path.is_file():
        return default
    text = read_text(str(path), allow_commands=False).strip()
    if not (text.isdecimal() and len(text) < 10):
        raise NnetkitError(f"{path}: expected a number of frames, found {quoted(text)}")
    return int(text)


def _choose_output(nnet: Nnet, config: Path) -> None:
    """The trained network names speakers, and extract.config moves its output to the embedding."""
    if config.is_file():
        text = read_text(str(config), allow_commands=False)
        apply_config(nnet, text, str(config), random_generator(0), allow_commands=False)


def _conf(folder: Path, name: str) -> Path | None:
    """A recipe keeps its own in conf/, beside the exp/ that holds the model's folder."""
    recipes = [each.parent for each in folder.resolve().parents if each.name == "exp"]
    places = [folder, folder / "conf", *(recipe / "conf" for recipe in recipes[:1])]
    return next((place / name for place in places if (place / name).is_file()), None)


def _load_features(folder: Path, network: Path, input_dim: int) -> FeaturePipeline:
    for kind in ("mfcc", "fbank"):
        if path := _conf(folder, f"{kind}.conf"):
            spectral = spectral_features(kind, ConfFile.read(str(path)), FeatureToolOptions())
            if spectral.dim != input_dim:
                raise NnetkitError(
                    f"{network} takes features of dimension {input_dim}, but {path} gives "
                    f"{spectral.dim}"
                )
            return FeaturePipeline(spectral)
    raise NnetkitError(f"{folder} lacks mfcc.conf; copy there the one that it was trained with")


def _load_vad(folder: Path) -> VadOptions:
    if path := _conf(folder, "vad.conf"):
        return ConfFile.read(str(path)).fill(VadOptions())
    # What x-vector recipes usually set.
    return VadOptions(vad_energy_threshold=5.5, vad_frames_context=2, vad_proportion_threshold=0.12)


def _load_whitening(folder: Path, dim: int) -> tuple[FloatArray, FloatArray] | None:
    paths = folder / "mean.vec", folder / "transform.mat"
    missing = [path.name for path in paths if not path.is_file()]
    if len(missing) == len(paths) and not (folder / _VOSK_NETWORK).is_file():
        return None
    if missing:
        raise NnetkitError(f"{folder} lacks {' and '.join(missing)}")
    mean = read_value(str(paths[0]), VECTOR, allow_commands=False)
    matrix = read_value(str(paths[1]), MATRIX, allow_commands=False)
    if len(mean) != dim or matrix.shape[1] not in (dim, dim + 1):
        raise NnetkitError(
            f"{folder}: the network gives {dim} numbers, but mean.vec has {len(mean)} and "
            f"transform.mat has {matrix.shape[1]} columns"
        )
    return mean, matrix
