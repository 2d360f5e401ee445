from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.features._utterances import map_features, usable
from nnetkit.cli.tables._entries import (
    FileOptions,
    Skip,
    Tally,
    found_in,
    optional_lookup,
    write_value,
)
from nnetkit.cli.tool import tool
from nnetkit.features.checks import check_finite
from nnetkit.features.cmvn import cmvn_stats
from nnetkit.io.files import is_specifier
from nnetkit.io.holders import DOUBLE_MATRIX, MATRIX, TOKEN_VECTOR, VECTOR
from nnetkit.io.tables import RandomAccessReader, TableReader, TableWriter

Weights = RandomAccessReader[FloatArray] | None


@dataclass
class Options(FileOptions):
    spk2utt: str = option("", "Table of each speaker's utterances, for statistics by speaker")
    weights: str = option("", "Table of vectors that say how much each frame counts")


def _added(key: str, features: FloatArray, table: Weights, stats: FloatArray | None) -> FloatArray:
    weights = found_in(table, key) if table else None
    if weights is not None:
        if len(weights) != len(features):
            raise Skip(f"it has {len(features)} frames but {len(weights)} weights")
        check_finite(weights, "the weights")
    return cmvn_stats(usable(features), weights, stats)


def _by_speaker(source: str, target: str, spk2utt: str, weights: Weights) -> None:
    with (
        TableReader(spk2utt, TOKEN_VECTOR) as speakers,
        RandomAccessReader(source, MATRIX) as table,
        TableWriter(target, DOUBLE_MATRIX) as writer,
    ):
        tally = Tally(table.name)
        for speaker, keys in log.progress(speakers, "speaker"):
            stats = None
            for key in keys:
                with tally.entry(key):
                    stats = _added(key, found_in(table, key), weights, stats)
            if stats is None:
                log.warn(f"the speaker {speaker} has no usable utterance, and so no statistics")
            else:
                writer.write(speaker, stats)
        if not tally.done + tally.skipped:
            raise NnetkitError(f"nothing to write: {speakers.name} lists no utterance")
        tally.finish()


def _overall(source: str, weights: Weights) -> FloatArray:
    stats = None
    with TableReader(source, MATRIX) as reader:
        tally = Tally(reader)
        for key, features in log.progress(reader):
            with tally.entry(key):
                stats = _added(key, features, weights, stats)
    tally.finish()
    return np.asarray(stats, np.float32)  # Kaldi writes these in single precision


@tool(
    usage="<features-rspecifier> <stats-wspecifier|wxfilename>",
    example="compute-cmvn-stats --spk2utt=ark:spk2utt scp:feats.scp ark,scp:cmvn.ark,cmvn.scp",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Sum features for normalization: by utterance, by speaker, or into one file."""
    source, target = arguments
    if options.spk2utt and not is_specifier(target):
        raise UsageError(f"--spk2utt writes a table; put 'ark:' before {quoted(target, 200)}")
    with optional_lookup(options.weights, VECTOR) as weights:
        if options.spk2utt:
            _by_speaker(source, target, options.spk2utt, weights)
        elif is_specifier(target):
            map_features(arguments, lambda key, features: _added(key, features, weights, None))
        else:
            write_value(target, MATRIX, _overall(source, weights), options.binary)
