from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import FileOptions, are_tables, map_table_or_file, optional_writer
from nnetkit.cli.tool import tool
from nnetkit.io.compressed import check_method, compress
from nnetkit.io.holders import INT, MATRIX
from nnetkit.io.htk_sphinx import SPHINX, htk_holder


@dataclass
class Options(FileOptions):
    compress: bool = option(False, "Write compressed matrices")
    compression_method: int = option(
        1,
        "1: method 2 above 8 rows, else 3; 2: a byte, by column quartiles; 3: two bytes; "
        "4: 16-bit integers; 5: one byte; 6: integers from 0 to 255; 7: a byte for 0 to 1",
    )
    write_num_frames: str = option("", "Table for each entry's length, as in ark,t:utt2num_frames")
    htk_in: bool = option(False, "The input is in HTK's format")
    sphinx_in: bool = option(False, "The input is in Sphinx's format")


@tool(
    usage="<features-rspecifier|rxfilename> <features-wspecifier|wxfilename>",
    example="copy-feats --compress=true ark:- ark,scp:feats.ark,feats.scp",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Copy features, changing their format or compressing them."""
    if options.compress:
        check_method(options.compression_method)
    if options.write_num_frames and not are_tables(*arguments):
        raise UsageError("--write-num-frames needs tables, not single files")
    holder = htk_holder() if options.htk_in else SPHINX if options.sphinx_in else MATRIX
    with optional_writer(options.write_num_frames, INT) as lengths:

        def copy(key: str, features: FloatArray) -> Any:
            if lengths:
                lengths.write(key, len(features))
            return compress(features, options.compression_method) if options.compress else features

        map_table_or_file(arguments, holder, copy, options.binary, output=MATRIX)
