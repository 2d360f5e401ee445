from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, map_table, optional_writer, write_value
from nnetkit.cli.tables._sums import sum_of_table
from nnetkit.cli.tool import tool
from nnetkit.io.holders import INT, STORED_VECTOR, TOKEN_VECTOR, VECTOR
from nnetkit.io.tables import RandomAccessReader


@dataclass
class Options:
    binary: bool = option(False, "Write the mean of all in binary")


@tool(
    usage="[<spk2utt-rspecifier>] <vector-rspecifier> <mean-wspecifier|wxfilename> "
    "[<num-utts-wspecifier>]",
    example="ivector-mean ark:spk2utt scp:xvector.scp ark:spk_xvector.ark ark,t:num_utts.ark",
    arguments=(2, 4),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Average the i-vectors or x-vectors of each speaker, or with two arguments all of them."""
    if len(arguments) == 2:
        total, count = sum_of_table(arguments[0], VECTOR)
        return write_value(arguments[1], STORED_VECTOR, total / count, options.binary)
    spk2utt, rspecifier, wspecifier, counts_wspecifier = [*arguments, ""][:4]
    with (
        RandomAccessReader(rspecifier, VECTOR) as table,
        optional_writer(counts_wspecifier, INT) as counts,
    ):

        def speaker_mean(speaker: str, utterances: list[str]) -> FloatArray:
            vectors = []
            for utterance in utterances:
                if (vector := table.get(utterance)) is None:
                    log.warn(f"{table.name} has no vector for utterance {quoted(utterance, 200)}")
                else:
                    vectors.append(vector)
            if not vectors:
                raise Skip("none of its utterances has a vector")
            if len(set(map(len, vectors))) > 1:
                raise NnetkitError(f"its vectors in {table.name} differ in dimension")
            if counts:
                counts.write(speaker, len(vectors))
            return np.asarray(np.mean(vectors, 0, np.float64), np.float32)

        map_table(spk2utt, wspecifier, TOKEN_VECTOR, speaker_mean, output=VECTOR)
