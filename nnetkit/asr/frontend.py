"""Builds the feature pipeline that a model's folder describes, fit for its network."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nnetkit.asr.folder import CmvnFiles, FeatureConfig, ModelFolder
from nnetkit.asr.kaldi_files import check_extractor_fits
from nnetkit.asr.layouts import CtcFolder
from nnetkit.base.errors import NnetkitError, located
from nnetkit.features import cmvn
from nnetkit.features.pipeline import (
    FeaturePipeline,
    FeatureToolOptions,
    GlobalCmvn,
    RecordingCmvnOptions,
    spectral_features,
)
from nnetkit.features.spectral import SpectralFeatures
from nnetkit.features.windowed_cmvn import OnlineCmvnOptions, check_global_stats
from nnetkit.io.conf_file import ConfFile
from nnetkit.io.holders import DOUBLE_MATRIX
from nnetkit.io.scripts import read_value

if TYPE_CHECKING:
    from nnetkit.features.ivector import IvectorExtractor
    from nnetkit.features.pitch.stream import ModelPitch

_PITCH_DIMS = range(1, 5)  # how many columns pitch can add


class FeatureFiles(NamedTuple):
    configs: list[FeatureConfig]
    cmvn: CmvnFiles | None
    extractor: ConfFile | None

    @classmethod
    def find(cls, folder: ModelFolder, takes_ivectors: bool) -> FeatureFiles:
        extractor = folder.extractor() if takes_ivectors else None
        return cls(folder.feature_configs(), folder.cmvn(), extractor)


class _Spectral(NamedTuple):
    features: SpectralFeatures
    tool_options: FeatureToolOptions
    source: str


def load_pipeline(
    folder: ModelFolder, files: FeatureFiles, input_dim: int, ivector_dim: int
) -> FeaturePipeline:
    spectral, tool_options, source = fitting_features(files.configs, input_dim)
    online, by_recording = _load_cmvn(files.cmvn)
    if tool_options.subtract_mean and not (online or by_recording):
        by_recording = RecordingCmvnOptions()
    extractor = _load_extractor(folder, files.extractor, ivector_dim) if files.extractor else None
    pitch = None
    if conf := folder.pitch(is_needed=input_dim - spectral.dim in _PITCH_DIMS):
        # A model that needs whole recordings for its CMVN was trained on their final pitch.
        pitch = _load_pitch(conf, spectral, source, is_live=by_recording is None)
    pipeline = FeaturePipeline(
        spectral, online, by_recording, extractor, tool_options.vtln_warp, pitch
    )
    if pipeline.dim != input_dim:
        raise NnetkitError(
            f"{folder.model} takes features of dimension {input_dim}, but {source} gives "
            f"{pipeline.dim}{' with pitch' if pitch else ''}; "
            "--mfcc-config or --fbank-config names other options"
        )
    if online and files.cmvn:
        with located(str(files.cmvn.global_stats)):
            cmvn.check_stats(online.stats, pipeline.dim)
    if extractor and extractor.feature_dim not in (spectral.dim, pipeline.dim):
        raise NnetkitError(
            f"{extractor.options.ivector_extractor} takes features of dimension "
            f"{extractor.feature_dim}, but {source} gives {spectral.dim}"
        )
    return pipeline


def fitting_features(configs: list[FeatureConfig], input_dim: int) -> _Spectral:
    """The first with the network's dimension; else the first that leaves room for pitch."""
    tried = []
    for kind, path in configs:
        options = FeatureToolOptions()
        tried.append(
            _Spectral(spectral_features(kind, ConfFile.read(path), options), options, path)
        )
        if tried[-1].features.dim == input_dim:
            return tried[-1]
    return next((each for each in tried if input_dim - each.features.dim in _PITCH_DIMS), tried[0])


def _load_pitch(
    conf: ConfFile, spectral: SpectralFeatures, spectral_source: str, is_live: bool
) -> ModelPitch:
    from nnetkit.features.pitch.stream import ModelPitch

    pitch = ModelPitch(conf, is_live)
    rate, shift = pitch.options.sample_frequency, pitch.options.frame_shift
    spectral_shift = 1000 * spectral.framing.shift / spectral.rate
    if rate != spectral.rate or abs(shift - spectral_shift) > 1000 / rate:
        raise NnetkitError(
            f"{conf.source} sets the pitch up for {rate:g} Hz and a frame every {shift:g} ms, "
            f"but {spectral_source} has {spectral.rate:g} Hz and {spectral_shift:g} ms"
        )
    return pitch


def _load_cmvn(files: CmvnFiles | None) -> tuple[GlobalCmvn | None, RecordingCmvnOptions | None]:
    if not files:
        return None, None
    if files.global_stats:
        online = files.options.fill(OnlineCmvnOptions())
        with located(files.options.source):
            online.check()
        stats = read_value(files.global_stats, DOUBLE_MATRIX, allow_commands=False)
        with located(files.global_stats):
            check_global_stats(stats, online)
        return GlobalCmvn(online, stats), None
    options = files.options.fill(RecordingCmvnOptions())
    with located(files.options.source):
        cmvn.check_modes(options.norm_means, options.norm_vars)
    return None, options if options.norm_means else None


def _load_extractor(folder: ModelFolder, conf: ConfFile, ivector_dim: int) -> IvectorExtractor:
    from nnetkit.features.ivector import IvectorExtractor, IvectorOptions

    options = conf.fill(IvectorOptions())
    if isinstance(folder, CtcFolder):  # training gave each utterance its last i-vector
        options.greedy_ivector_extractor = True
    with located(conf.source):
        options.check()
    check_extractor_fits(folder.model_folder, Path(options.ivector_extractor))
    extractor = IvectorExtractor(options)
    if extractor.dim != ivector_dim:
        raise NnetkitError(
            f"{folder.model} takes i-vectors of dimension {ivector_dim}, but "
            f"{options.ivector_extractor} gives {extractor.dim}"
        )
    return extractor
