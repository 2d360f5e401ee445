from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.options import ignored_option, option
from nnetkit.cli.features._utterances import for_each_of_speakers
from nnetkit.cli.tables._entries import Skip, found_in, optional_lookup
from nnetkit.cli.tool import tool
from nnetkit.features.ivector import PITCH_DIM, IvectorExtractor, IvectorOptions, Speaker
from nnetkit.io.holders import VECTOR


@dataclass
class Options(IvectorOptions):
    repeat: bool = option(False, "Write a row for every frame, repeating each i-vector")
    frame_weights_rspecifier: str = option("", "Table of vectors: how much each frame counts")
    length_tolerance: int = option(0, "Frames by which the weights and the features may differ")
    num_threads: int = ignored_option(8, "Kaldi loads the extractor with these threads")


def _fitted(weights: FloatArray, n_frames: int, tolerance: int) -> FloatArray:
    if abs(len(weights) - n_frames) > tolerance:
        raise Skip(f"it has {n_frames} frames but {len(weights)} weights; see --length-tolerance")
    return np.pad(weights[:n_frames], (0, max(0, n_frames - len(weights))))


@tool(
    usage="<spk2utt-rspecifier> <features-rspecifier> <ivector-wspecifier>",
    example="ivector-extract-online2 --config=conf/ivector_extractor.conf ark:spk2utt "
    "scp:feats.scp ark:ivectors.ark",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Estimate an i-vector every few frames, from the speaker's audio up to there.

    The features are raw, without normalization. Give the result to nnet-compute as
    --online-ivectors, with the same period.
    """
    extractor = IvectorExtractor(options, allow_commands=True)
    pitch_noted = False
    with optional_lookup(options.frame_weights_rspecifier, VECTOR) as table:

        def ivectors(key: str, features: FloatArray, speaker: Speaker) -> FloatArray:
            nonlocal pitch_noted
            if features.shape[1] == extractor.feature_dim + PITCH_DIM and not pitch_noted:
                log.warn(f"the last {PITCH_DIM} columns are taken to be pitch, and are left out")
                pitch_noted = True
            weights = None
            if table:
                weights = _fitted(found_in(table, key), len(features), options.length_tolerance)
            return extractor(features, speaker, weights, options.repeat)

        for_each_of_speakers(arguments[0], arguments, extractor.new_speaker, ivectors)
