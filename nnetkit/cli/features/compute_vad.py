from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.features._utterances import usable
from nnetkit.cli.tables._entries import Skip, map_table
from nnetkit.cli.tool import tool
from nnetkit.features.vad import VadOptions, voiced_frames
from nnetkit.io.holders import MATRIX, VECTOR


@dataclass
class Options(VadOptions):
    omit_unvoiced_utts: bool = option(False, "Leave out utterances that have no voiced frame")


@tool(
    usage="<features-rspecifier> <vad-wspecifier>",
    example="compute-vad --config=conf/vad.conf scp:feats.scp ark:vad.ark",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Mark each frame 1 for speech or 0, by the log energy in its first column."""
    options.check()
    voiced = total = 0

    def decisions(key: str, features: FloatArray) -> FloatArray:
        nonlocal voiced, total
        marks = voiced_frames(usable(features), options)
        voiced, total = voiced + int(marks.sum()), total + len(marks)
        if not marks.any():
            if options.omit_unvoiced_utts:
                raise Skip("no frame is voiced")
            log.warn(f"{key} has no voiced frame")
        return marks.astype(np.float32)

    map_table(arguments[0], arguments[1], MATRIX, decisions, output=VECTOR)
    if not voiced:
        raise NnetkitError(
            f"no frame of {arguments[0]} is voiced; the first column must be the log energy, "
            "before any normalization, and --vad-energy-threshold may be too high"
        )
    log.info(f"{voiced} of {total} frames are voiced.")
