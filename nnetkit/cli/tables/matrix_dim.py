from __future__ import annotations

from nnetkit.cli.tables._entries import Tally, are_tables
from nnetkit.cli.tool import tool
from nnetkit.io.files import open_output
from nnetkit.io.holders import UNDECODED_MATRIX
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import TableReader
from nnetkit.io.text import encode_text


@tool(usage="<matrix-rspecifier|rxfilename>", example="matrix-dim scp:feats.scp", arguments=1)
def main(arguments: list[str]) -> None:
    """Print the rows and the columns of a matrix, or of each in a table after its key."""
    (source,) = arguments
    if not are_tables(source):
        print(*read_value(source, UNDECODED_MATRIX).shape, sep="\t")
        return
    with TableReader(source, UNDECODED_MATRIX) as reader, open_output("-") as stream:
        tally = Tally(reader)
        for key, matrix in reader:
            rows, cols = matrix.shape
            stream.write(encode_text(f"{key}\t{rows}\t{cols}\n"))
            tally.done += 1
        tally.finish()
