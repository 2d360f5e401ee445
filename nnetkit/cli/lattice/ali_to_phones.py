from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    CtmOptions,
    for_each,
    open_ctm,
)
from nnetkit.cli.lattice._pairs import INT_PAIRS
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.hmm.alignments import split_into_phones
from nnetkit.hmm.transitions import read_transition_model
from nnetkit.io.holders import INT_VECTOR
from nnetkit.io.text import encode_text


@dataclass
class Options:
    per_frame: bool = option(False, "Write a phone for each frame")
    write_lengths: bool = option(False, "Write pairs of a phone and its number of frames")
    ctm_output: bool = option(False, "Write a CTM file, with each phone's start and length")


@tool(
    usage="<model> <alignment-rspecifier> <phones-wspecifier or ctm-file>",
    example="ali-to-phones --write-lengths final.mdl ark:1.ali ark,t:-",
    arguments=3,
    options=[Options, CtmOptions],
)
def main(arguments: list[str], options: Options, ctm: CtmOptions) -> None:
    """Turn the transition ids of alignments into phone ids."""
    if options.per_frame and options.write_lengths:
        raise UsageError("give only one of --per-frame and --write-lengths")
    model = read_transition_model(arguments[0])

    def write_ctm(key: str, alignment: IntArray) -> None:
        phones, lengths = split_into_phones(model, alignment)
        digits = 2 if ctm.frame_shift > 0.01 else 3
        for phone, length, end in zip(phones.tolist(), lengths.tolist(), lengths.cumsum().tolist()):
            output.write(encode_text(ctm.line(key, end - length, end, phone, digits) + "\n"))

    def converted(_: str, alignment: IntArray) -> IntArray:
        phones, lengths = split_into_phones(model, alignment)
        if options.write_lengths:
            return np.stack([phones, lengths], axis=1)
        return np.repeat(phones, lengths) if options.per_frame else phones

    if options.ctm_output:
        with open_ctm(arguments[2]) as output:
            for_each(arguments[1], INT_VECTOR, write_ctm)
    else:
        holder = INT_PAIRS if options.write_lengths else INT_VECTOR
        map_table(
            arguments[1], arguments[2], INT_VECTOR, converted, output=holder, may_be_empty=True
        )
