from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.features._utterances import map_features
from nnetkit.cli.tool import tool
from nnetkit.features.pitch.options import ProcessPitchOptions
from nnetkit.features.pitch.processing import PitchProcessor


@dataclass
class Options(ProcessPitchOptions):
    srand: int = option(0, "Seed of the derivative's noise, together with the utterance's key")


@tool(
    usage="<pitch-rspecifier> <features-wspecifier>",
    example="compute-kaldi-pitch-feats scp:wav.scp ark:- | "
    "process-kaldi-pitch-feats ark:- ark:pitch.ark",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Make a network's input from the output of compute-kaldi-pitch-feats.

    The columns are voicing, normalized log pitch, its derivative and the plain log pitch, as far
    as the --add-* options ask for them.
    """
    options.check()

    def process(key: str, track: FloatArray) -> FloatArray:
        if track.shape[1] != 2 or track[:, 1].min() <= 0:
            raise NnetkitError(
                "expected two columns, the NCCF and a positive pitch, "
                "as compute-kaldi-pitch-feats writes them"
            )
        return PitchProcessor(options, key, options.srand).next_features(track)

    map_features(arguments, process)
