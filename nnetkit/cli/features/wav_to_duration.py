from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.io.audio import DURATION, WAVE
from nnetkit.io.holders import FLOAT


@dataclass
class Options:
    read_entire_file: bool = option(False, "Count the samples even where the header gives a length")


@tool(
    usage="<wav-rspecifier> <duration-wspecifier>",
    example="wav-to-duration scp:wav.scp ark,t:utt2dur",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Write the duration of each recording, in seconds."""
    source, target = arguments
    if options.read_entire_file:
        map_table(source, target, WAVE, lambda _, wave: wave.duration, output=FLOAT)
    else:
        map_table(source, target, DURATION, lambda _, seconds: seconds, output=FLOAT)
