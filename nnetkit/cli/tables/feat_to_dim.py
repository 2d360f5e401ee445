from __future__ import annotations

from nnetkit.base.errors import NnetkitError
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.io.files import is_specifier, open_output
from nnetkit.io.holders import INT, UNDECODED_MATRIX
from nnetkit.io.tables import TableReader


@tool(
    usage="<features-rspecifier> <dim-wspecifier|wxfilename>",
    example="feat-to-dim scp:feats.scp -",
    arguments=2,
)
def main(arguments: list[str]) -> None:
    """Write the dimension of each entry, or to a single file that of the first."""
    source, target = arguments
    if is_specifier(target):
        return map_table(
            source,
            target,
            UNDECODED_MATRIX,
            lambda _, each: each.shape[1],
            output=INT,
            may_be_empty=True,
        )
    with TableReader(source, UNDECODED_MATRIX) as reader:
        first = next(reader, None)
    if first is None:
        raise NnetkitError(f"{reader.name} has no entries, and so no dimension")
    with open_output(target) as stream:
        stream.write(b"%d\n" % first[1].shape[1])
