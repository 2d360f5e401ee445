from __future__ import annotations

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.cli.features._utterances import map_features
from nnetkit.cli.tables._entries import Skip, found_in
from nnetkit.cli.tool import tool
from nnetkit.io.holders import VECTOR
from nnetkit.io.tables import RandomAccessReader


@tool(
    usage="<features-rspecifier> <vad-rspecifier> <features-wspecifier>",
    example="select-voiced-frames ark:- scp,s,cs:vad.scp ark:-",
    arguments=3,
)
def main(arguments: list[str]) -> None:
    """Keep the frames that compute-vad marked as speech."""
    source, decisions, target = arguments
    with RandomAccessReader(decisions, VECTOR) as table:

        def voiced(key: str, features: FloatArray) -> FloatArray:
            marks = found_in(table, key)
            if len(marks) != len(features):
                raise Skip(f"it has {len(features)} frames, but {len(marks)} in {table.name}")
            if ((marks != 0) & (marks != 1)).any():
                raise NnetkitError(f"{table.name} must hold only 0 and 1, as compute-vad writes")
            if not marks.any():
                raise Skip("no frame is voiced")
            return features[marks == 1]

        map_features([source, target], voiced)
