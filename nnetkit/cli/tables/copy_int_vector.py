from __future__ import annotations

from nnetkit.cli.tables._entries import FileOptions, are_tables, map_table_or_file
from nnetkit.cli.tool import tool
from nnetkit.io.holders import INT_VECTOR, ObjectHolder
from nnetkit.io.tokens import Reader, Writer

# Outside a table the list has brackets in text, and no size before each value in binary.
_SINGLE = ObjectHolder(Reader.int_vector, Writer.int_vector)


@tool(
    usage="<vector-rspecifier|rxfilename> <vector-wspecifier|wxfilename>",
    example="copy-int-vector 'ark:gunzip -c ali.1.gz |' ark,t:-",
    arguments=2,
    options=[FileOptions],
)
def main(arguments: list[str], options: FileOptions) -> None:
    """Copy vectors of integers, such as alignments."""
    holder = INT_VECTOR if are_tables(*arguments) else _SINGLE
    map_table_or_file(arguments, holder, lambda _, vector: vector, options.binary)
