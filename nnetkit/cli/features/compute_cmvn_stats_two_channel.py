from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option
from nnetkit.cli.features._utterances import usable
from nnetkit.cli.tables._entries import Tally, found_in
from nnetkit.cli.tool import tool
from nnetkit.features.cmvn import cmvn_stats
from nnetkit.io.holders import DOUBLE_MATRIX, MATRIX, TOKEN_VECTOR
from nnetkit.io.tables import RandomAccessReader, TableReader, TableWriter


@dataclass
class Options:
    quieter_channel_weight: float = option(0.01, "The weight of a frame of the quieter side")


@tool(
    usage="<reco2file-and-channel> <features-rspecifier> <stats-wspecifier>",
    example="compute-cmvn-stats-two-channel reco2file_and_channel scp:feats.scp ark:cmvn.ark",
    arguments=3,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Compute CMVN statistics for each side of telephone calls, mostly from where it is louder.

    The first file has lines such as `sw02001-A sw02001 A`. Loudness is the first feature.
    """
    with (
        RandomAccessReader(arguments[1], MATRIX) as table,
        TableWriter(arguments[2], DOUBLE_MATRIX) as writer,
    ):
        tally = Tally(table.name)
        for call, keys in sorted(_sides_by_call(arguments[0]).items()):
            sides = {}
            for key in keys:
                with tally.entry(key):
                    sides[key] = usable(found_in(table, key))
            weights = _frame_weights(call, list(sides.values()), options.quieter_channel_weight)
            for (key, features), side_weights in zip(sides.items(), weights):
                writer.write(key, cmvn_stats(features, side_weights))
        tally.finish()


def _sides_by_call(rxfilename: str) -> dict[str, list[str]]:
    sides: dict[str, list[str]] = {}
    with TableReader(f"ark:{rxfilename}", TOKEN_VECTOR) as reader:
        for key, fields in reader:
            if len(fields) != 2:
                raise NnetkitError(f"{reader.name}: expected a call and a side after {quoted(key)}")
            sides.setdefault(fields[0], []).append(key)
    return sides


def _frame_weights(call: str, sides: list[FloatArray], quieter: float) -> list[FloatArray]:
    if len(sides) != 2 or sides[0].shape != sides[1].shape or not sides[0].size:
        log.warn(f"call {quoted(call, 200)} has no two sides of one length; all frames count fully")
        return [np.ones(len(side), np.float32) for side in sides]
    first_is_louder = sides[0][:, 0] > sides[1][:, 0]
    return [
        np.where(louder, 1, quieter).astype(np.float32)
        for louder in (first_is_louder, ~first_is_louder)
    ]
