from __future__ import annotations

import sys

from nnetkit.base import log
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.io.holders import INT, UNDECODED_MATRIX
from nnetkit.io.tables import TableReader


@tool(
    usage="<features-rspecifier> [<length-wspecifier>]",
    example="feat-to-len scp:feats.scp ark,t:utt2num_frames",
    arguments=(1, 2),
)
def main(arguments: list[str]) -> None:
    """Write the number of frames of each entry, or print the total."""
    if len(arguments) == 2:
        source, target = arguments
        return map_table(
            source,
            target,
            UNDECODED_MATRIX,
            lambda _, each: each.shape[0],
            output=INT,
            may_be_empty=True,
        )
    with TableReader(arguments[0], UNDECODED_MATRIX) as reader:
        total = sum(features.shape[0] for _, features in log.progress(reader))
    sys.stdout.write(f"{total}\n")
