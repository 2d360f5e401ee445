"""From audio to a network's input, as a model's folder describes it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from nnetkit.asr.folder import Normalization, Settings, read_settings
from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.base.extras import import_extra
from nnetkit.base.options import option
from nnetkit.features import cmvn
from nnetkit.features.spectral import Fbank, FbankOptions, Mfcc, MfccOptions, SpectralFeatures
from nnetkit.features.windowed_cmvn import OnlineCmvn, OnlineCmvnOptions, check_global_stats
from nnetkit.io.holders import DOUBLE_MATRIX
from nnetkit.io.scripts import read_value
from nnetkit.runtime.utterance import UtteranceIo

if TYPE_CHECKING:
    from nnetkit.features.ivector import IvectorExtractor

_MAX_RESAMPLING_RATIO = 100


@dataclass
class _UtteranceCmvnOptions:
    norm_means: bool = option(True, "Subtract the mean")
    norm_vars: bool = option(False, "Also scale to a variance of 1")


class Frontend:
    """Each recording counts as a speaker of its own, for CMVN and for i-vectors."""

    def __init__(
        self,
        kind: str,
        config: str,
        normalization: Normalization | None,
        extractor: Settings | None,
    ) -> None:
        self.config = config
        self.features = _spectral_features(kind, read_settings(config))
        self.extractor = _extractor(extractor) if extractor else None
        self._online: tuple[OnlineCmvnOptions, FloatArray] | None = None
        self._whole = _UtteranceCmvnOptions(norm_means=False)
        self._noted_rates = {self.features.rate}
        if normalization and normalization.global_stats:
            options = normalization.options.applied_to(OnlineCmvnOptions())
            stats = read_value(normalization.global_stats, DOUBLE_MATRIX, allow_commands=False)
            with located(normalization.global_stats):
                check_global_stats(stats, options)
            self._online = options, stats
        elif normalization:
            self._whole = normalization.options.applied_to(_UtteranceCmvnOptions())

    @property
    def frame_shift(self) -> float:
        return self.features.framing.shift / self.features.rate

    @property
    def needs_whole_utterances(self) -> bool:
        return self._whole.norm_means

    def new_online_cmvn(self) -> OnlineCmvn | None:
        return OnlineCmvn(*self._online) if self._online else None

    def utterance(self, key: str, samples: FloatArray, rate: float) -> UtteranceIo:
        """`samples` are one channel, on the 16-bit scale."""
        with located(f"recording {quoted(key)}"):
            raw = self.features(self._resampled(key, samples, rate), self.features.rate, key)
            if not len(raw):
                return UtteranceIo(key, raw)
            if self.extractor is None:
                return UtteranceIo(key, self._normalized(raw))
            period = self.extractor.options.ivector_period
            return UtteranceIo(key, self._normalized(raw), self.extractor(raw), period)

    def _resampled(self, key: str, samples: FloatArray, rate: float) -> FloatArray:
        wanted = self.features.rate
        if rate * _MAX_RESAMPLING_RATIO < wanted:
            raise NnetkitError(f"its sample rate is {rate:g} Hz, and the model's {wanted:g} Hz")
        if rate not in self._noted_rates:
            self._noted_rates.add(rate)
            note = f"resampling {quoted(key)}, and any other audio at {rate:g} Hz, to {wanted:g} Hz"
            if rate < wanted:
                log.warn(f"{note} with soxr; it lacks high frequencies that the model expects")
            else:
                log.info(f"{note} with soxr")
        if rate == wanted:
            return samples
        return np.asarray(
            import_extra("soxr", "decode").resample(samples.astype(np.float32), rate, wanted)
        )

    def _normalized(self, raw: FloatArray) -> FloatArray:
        if online := self.new_online_cmvn():
            return online.accept(raw)
        if self._whole.norm_means:
            return cmvn.apply_cmvn(raw, cmvn.cmvn_stats(raw), self._whole.norm_vars)
        return raw


def _spectral_features(kind: str, settings: Settings) -> SpectralFeatures:
    if kind == "mfcc":
        mfcc = settings.applied_to(MfccOptions())
        with located(settings.source):
            return Mfcc(mfcc)
    fbank = settings.applied_to(FbankOptions())
    with located(settings.source):
        return Fbank(fbank)


def _extractor(settings: Settings) -> IvectorExtractor:
    from nnetkit.features.ivector import IvectorExtractor, IvectorOptions

    options = settings.applied_to(IvectorOptions())
    with located(settings.source):
        options.check()
    return IvectorExtractor(options)
