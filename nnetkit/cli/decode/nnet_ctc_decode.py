from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.decode.ctc import Units, beam_search
from nnetkit.io.files import input_name
from nnetkit.io.holders import MATRIX, TOKEN_VECTOR


@dataclass
class Options:
    beam_size: int = option(8, "Prefixes that the search keeps; 1 takes each frame's best unit")


@tool(
    usage="<units> <scores-rspecifier> <words-wspecifier>",
    example="nnet-run program scp:feats.scp ark:- | nnet-ctc-decode exp/units.txt ark:- ark,t:hyp",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Turn the output of a CTC model into words.

    The units are a symbol table in which 0 is the blank. If <space> is among them, the others are
    joined into words. The scores may be log-probabilities or logits.
    """
    if options.beam_size < 1:
        raise UsageError(f"bad value in '--beam-size={options.beam_size}': expected at least 1")
    units = Units.read(arguments[0])

    def decode(key: str, scores: FloatArray) -> list[str]:
        if not len(scores):
            return []
        if scores.shape[1] != len(units):
            raise NnetkitError(
                f"the scores have {scores.shape[1]} columns, but {input_name(arguments[0])} has "
                f"{len(units)} units; give the units.txt of the same model"
            )
        if not np.isfinite(scores.max(axis=1)).all():
            raise NnetkitError("the scores hold NaN or infinity")
        return units.decode(beam_search(scores, options.beam_size))

    map_table(arguments[1], arguments[2], MATRIX, decode, output=TOKEN_VECTOR)
