from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.arrays import FloatArray
from nnetkit.base.options import option
from nnetkit.cli.features._utterances import SpeakerOptions, map_features, matrix_source
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.features.cmvn import apply_cmvn, check_modes, parse_skip_dims
from nnetkit.io.holders import DOUBLE_MATRIX, UNDECODED_MATRIX


@dataclass
class Options(SpeakerOptions):
    norm_means: bool = option(True, "Subtract the mean; if false, the features are only copied")
    norm_vars: bool = option(False, "Also scale to a variance of 1")
    reverse: bool = option(False, "Give normalized features the statistics' mean and variance")
    skip_dims: str = option("", "Columns to leave as they are, such as 13:14:15")


@tool(
    usage="<stats-rspecifier|rxfilename> <features-rspecifier> <features-wspecifier>",
    example="apply-cmvn --utt2spk=ark:utt2spk scp:cmvn.scp scp:feats.scp ark:-",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Normalize features by the statistics of their utterance, their speaker or all data."""
    check_modes(options.norm_means, options.norm_vars)
    stats, source, target = arguments
    if not options.norm_means:
        return map_table(source, target, UNDECODED_MATRIX, lambda _, features: features)
    skip_dims = parse_skip_dims(options.skip_dims)
    with matrix_source(stats, DOUBLE_MATRIX, options.utt2spk) as stats_of:

        def normalized(key: str, features: FloatArray) -> FloatArray:
            return apply_cmvn(
                features, stats_of(key), options.norm_vars, skip_dims, options.reverse
            )

        map_features(arguments, normalized)
