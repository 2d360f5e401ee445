"""What compute-mfcc-feats and compute-fbank-feats share."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, found_in, map_table, optional_lookup, optional_writer
from nnetkit.features.spectral import SpectralFeatures
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.holders import DOUBLE, FLOAT, MATRIX
from nnetkit.io.htk_sphinx import htk_holder


@dataclass
class AudioOptions:
    channel: int = option(-1, "Channel to use, from 0; -1 expects mono, and else warns and uses 0")
    min_duration: float = option(0.0, "Skip audio that is shorter than this, in seconds")
    subtract_mean: bool = option(False, "Subtract each utterance's mean from its features")
    vtln_warp: float = option(1.0, "VTLN warp factor for all utterances")
    vtln_map: str = option("", "Table of warp factors, by utterance or by speaker")
    utt2spk: str = option("", "Table of each utterance's speaker, for --vtln-map")
    write_utt2dur: str = option("", "Table for each utterance's duration, as in ark,t:utt2dur")
    output_format: str = option("kaldi", "Format of the features", choices=("kaldi", "htk"))


def _channel(key: str, wave: Wave, channel: int) -> FloatArray:
    count = len(wave.samples)
    if channel >= count:
        raise Skip(f"--channel={channel} counts from 0, and the audio has {count}")
    if channel < 0 and count > 1:
        log.warn(f"{key} has {count} channels, and the first is used; --channel chooses one")
    samples: FloatArray = wave.samples[max(channel, 0)]
    return samples


def compute_features(
    arguments: list[str], options: AudioOptions, extractor: SpectralFeatures, htk_kind: int
) -> None:
    if options.utt2spk and not options.vtln_map:
        raise UsageError("--utt2spk is of use only with --vtln-map")
    if options.channel < -1:
        raise UsageError(f"bad value in --channel={options.channel}: channels count from 0")
    with (
        optional_lookup(options.vtln_map, FLOAT, options.utt2spk) as warps,
        optional_writer(options.write_utt2dur, DOUBLE) as durations,
    ):

        def compute(key: str, wave: Wave) -> FloatArray:
            duration = np.float32(wave.duration)
            if duration < np.float32(options.min_duration):
                raise Skip(f"its {duration:g} seconds are less than --min-duration")
            warp = found_in(warps, key) if warps else options.vtln_warp
            features = extractor(_channel(key, wave, options.channel), wave.rate, key, warp)
            if not len(features):
                log.warn(f"{key} is shorter than one frame, so its features are empty")
            elif options.subtract_mean:
                features -= features.mean(axis=0, dtype=np.float64).astype(np.float32)
            if durations:
                durations.write(key, duration)
            return features

        output = htk_holder(htk_kind) if options.output_format == "htk" else MATRIX
        map_table(arguments[0], arguments[1], WAVE, compute, output=output)
