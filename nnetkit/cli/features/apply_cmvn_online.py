from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import located
from nnetkit.base.options import option
from nnetkit.cli.features._utterances import for_each_of_speakers, map_features
from nnetkit.cli.tool import tool
from nnetkit.features.windowed_cmvn import OnlineCmvn, OnlineCmvnOptions, check_global_stats
from nnetkit.io.files import input_name
from nnetkit.io.holders import DOUBLE_MATRIX
from nnetkit.io.scripts import read_value


@dataclass
class Options(OnlineCmvnOptions):
    spk2utt: str = option(
        "", "Table of each speaker's utterances, so that they build on each other"
    )


def _normalized(_: str, features: FloatArray, cmvn: OnlineCmvn) -> FloatArray:
    result = cmvn.accept(features)
    cmvn.end_utterance()
    return result


@tool(
    usage="<global-stats-rxfilename> <features-rspecifier> <features-wspecifier>",
    example="apply-cmvn-online --spk2utt=ark:spk2utt global_cmvn.stats scp:feats.scp ark:-",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Normalize each frame by earlier ones only, as an online decoder does."""
    options.check()
    stats = read_value(arguments[0], DOUBLE_MATRIX)
    with located(input_name(arguments[0])):
        check_global_stats(stats, options)

    def new_speaker() -> OnlineCmvn:
        return OnlineCmvn(options, stats)

    if options.spk2utt:
        for_each_of_speakers(options.spk2utt, arguments, new_speaker, _normalized)
    else:
        map_features(arguments, lambda _, features: new_speaker().accept(features))
