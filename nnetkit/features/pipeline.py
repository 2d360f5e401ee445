"""The one road from samples to a network's input, for whole recordings and for streams.

samples -> resampling -> MFCC or fbank, and perhaps pitch -> CMVN -> the network's frames
                                                          -> i-vectors
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import located
from nnetkit.base.options import option
from nnetkit.features import cmvn
from nnetkit.features.checks import check_finite
from nnetkit.features.resample import Resampler, ResampleStream
from nnetkit.features.spectral import Fbank, FbankOptions, Mfcc, MfccOptions, SpectralFeatures
from nnetkit.features.stream import FeatureStream
from nnetkit.features.windowed_cmvn import OnlineCmvn, OnlineCmvnOptions
from nnetkit.io.conf_file import ConfFile

if TYPE_CHECKING:
    from nnetkit.features.ivector import IvectorExtractor, Speaker
    from nnetkit.features.ivector_stream import IvectorStream
    from nnetkit.features.pitch.stream import ModelPitch

_resampler = lru_cache(8)(Resampler)


@dataclass
class RecordingCmvnOptions:
    """Those of apply-cmvn."""

    norm_means: bool = option(True, "Subtract the mean")
    norm_vars: bool = option(False, "Also scale to a variance of 1")
    skip_dims: str = option("", "Columns to leave as they are, such as 13:14:15")


@dataclass
class FeatureToolOptions:
    """Those of compute-mfcc-feats itself, which a config that was made for it may hold."""

    subtract_mean: bool = option(False, "")
    vtln_warp: float = option(1.0, "")
    channel: int = option(-1, "")  # these two chose among the training audio
    min_duration: float = option(0.0, "")


class GlobalCmvn(NamedTuple):
    """Online CMVN, and the statistics that it starts from."""

    options: OnlineCmvnOptions
    stats: FloatArray


def spectral_features(kind: str, conf: ConfFile, *more_options: object) -> SpectralFeatures:
    """`kind` is mfcc or fbank. `more_options` take the file's other lines."""
    options = conf.fill(MfccOptions() if kind == "mfcc" else FbankOptions(), *more_options)
    with located(conf.source):
        return Mfcc(options) if isinstance(options, MfccOptions) else Fbank(options)


@dataclass(frozen=True)
class FeaturePipeline:
    """How a model's input is made. It holds no state, so streams and threads share it."""

    spectral: SpectralFeatures
    online_cmvn: GlobalCmvn | None = None
    recording_cmvn: RecordingCmvnOptions | None = None
    extractor: IvectorExtractor | None = None
    vtln_warp: float = 1.0
    pitch: ModelPitch | None = None

    @property
    def rate(self) -> float:
        return self.spectral.rate

    @property
    def dim(self) -> int:
        return self.spectral.dim + (self.pitch.dim if self.pitch else 0)

    @property
    def frame_shift(self) -> float:
        """In seconds."""
        return self.spectral.framing.shift / self.rate

    @property
    def needs_whole_recording(self) -> bool:
        """Whether the first frame depends on the last."""
        is_greedy = bool(self.extractor and self.extractor.options.greedy_ivector_extractor)
        return is_greedy or self.recording_cmvn is not None


class OnlineFeatures:
    """One speaker's audio: one channel, on the 16-bit scale, in pieces of any size.

    The frames wait until they are taken. CMVN and i-vectors round differently for different
    numbers of frames, so they run only then: the result depends on the counts given to `take`,
    and not on the pieces given to `accept`.
    """

    def __init__(self, pipeline: FeaturePipeline, rate: float, first_weight: float = 1.0) -> None:
        """`first_weight` is what frames count for in the i-vector, until it is told otherwise."""
        self.pipeline = pipeline
        self.has_ended = False
        self._resampling = None
        if rate != pipeline.rate:
            self._resampling = ResampleStream(_resampler(round(rate), round(pipeline.rate)))
        self._spectral = FeatureStream(pipeline.spectral, pipeline.vtln_warp)
        self._pitch = None
        if pipeline.pitch:
            from nnetkit.features.pitch.stream import PitchAppender

            self._pitch = PitchAppender(pipeline.pitch)
        self._waiting = [np.zeros((0, pipeline.dim), np.float32)]
        self._online_cmvn = OnlineCmvn(*pipeline.online_cmvn) if pipeline.online_cmvn else None
        self._recording_stats: FloatArray | None = None
        self._speaker: Speaker | None = None
        self.ivectors: IvectorStream | None = None
        if pipeline.extractor:
            from nnetkit.features import ivector_stream

            self.ivectors = ivector_stream.IvectorStream(pipeline.extractor, first_weight)

    def accept(self, samples: FloatArray) -> None:
        self._add_frames(self._resampling.feed(samples) if self._resampling else samples, False)

    def finish(self) -> None:
        """There is no more audio."""
        rest = self._resampling.flush() if self._resampling else np.zeros(0, np.float32)
        self._add_frames(rest, True)
        self.has_ended = True
        if self.pipeline.recording_cmvn:
            self._recording_stats = cmvn.cmvn_stats(self._all_waiting())

    def _add_frames(self, samples: FloatArray, is_last: bool) -> None:
        """`samples` are at the model's rate."""
        frames = self._spectral.feed(samples)
        if is_last:
            frames = np.concatenate([frames, self._spectral.flush()])
        if self._pitch:
            frames = self._pitch.append(frames, samples, is_last)
        if len(frames):
            check_finite(frames)
            self._waiting.append(frames)

    def _all_waiting(self) -> FloatArray:
        if len(self._waiting) > 1:
            self._waiting = [np.concatenate(self._waiting)]
        return self._waiting[0]

    @property
    def available(self) -> int:
        """How many frames can be taken."""
        if self.pipeline.needs_whole_recording and not self.has_ended:
            return 0
        return sum(map(len, self._waiting))

    def take(self, count: int) -> tuple[FloatArray, FloatArray | None]:
        """The next frames, and the i-vector up to their end."""
        extractor = self.pipeline.extractor
        if not (extractor and self.ivectors):
            return self._normalized(self._take_raw(count)), None
        if not extractor.options.greedy_ivector_extractor:
            self.ivectors.accept(self._all_waiting()[:count, : extractor.feature_dim])
        elif not self.ivectors.has_frames:
            self.ivectors.accept(self._all_waiting()[:, : extractor.feature_dim])
        return self._normalized(self._take_raw(count)), self.ivectors.estimate()

    def take_as_utterance(self, count: int) -> tuple[FloatArray, FloatArray | None]:
        """The next frames, with the i-vectors that ivector-extract-online2 gives an utterance."""
        extractor, raw = self.pipeline.extractor, self._take_raw(count)
        if not extractor:
            return self._normalized(raw), None
        self._speaker = self._speaker or extractor.new_speaker()
        return self._normalized(raw), extractor(raw[:, : extractor.feature_dim], self._speaker)

    def _take_raw(self, count: int) -> FloatArray:
        waiting = self._all_waiting()
        self._waiting = [waiting[count:]]
        return waiting[:count]

    def _normalized(self, raw: FloatArray) -> FloatArray:
        if self._online_cmvn:
            return self._online_cmvn.accept(raw)
        options, stats = self.pipeline.recording_cmvn, self._recording_stats
        if options and stats is not None:
            skipped = cmvn.parse_skip_dims(options.skip_dims)
            return cmvn.apply_cmvn(raw, stats, options.norm_vars, skipped)
        return raw
