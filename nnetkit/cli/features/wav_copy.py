from __future__ import annotations

from nnetkit.cli.tables._entries import map_table_or_file
from nnetkit.cli.tool import tool
from nnetkit.io.audio import WAVE


@tool(
    usage="<wav-rspecifier|rxfilename> <wav-wspecifier|wxfilename>",
    example="wav-copy scp:wav.scp ark:wav.ark",
    arguments=2,
)
def main(arguments: list[str]) -> None:
    """Copy audio, writing it as 16-bit WAV."""
    map_table_or_file(arguments, WAVE, lambda _, wave: wave, binary=True)
