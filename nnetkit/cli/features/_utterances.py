"""The loops of the tools that compute something from features."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Skip, Tally, found_in, map_table
from nnetkit.features.checks import check_finite
from nnetkit.io.files import is_specifier
from nnetkit.io.holders import MATRIX, TOKEN_VECTOR, ObjectHolder
from nnetkit.io.scripts import read_value
from nnetkit.io.tables import RandomAccessReader, TableReader, TableWriter

T = TypeVar("T")


@dataclass
class SpeakerOptions:
    utt2spk: str = option("", "Table of each utterance's speaker, if the matrices are by speaker")


def usable(features: FloatArray) -> FloatArray:
    if not features.size:
        raise Skip("it has no frames")
    check_finite(features)
    return features


def map_features(
    arguments: list[str], function: Callable[[str, FloatArray], Any], may_be_empty: bool = False
) -> None:
    """From the table in the second last argument to that in the last."""
    source, target = arguments[-2:]
    map_table(
        source,
        target,
        MATRIX,
        lambda key, each: function(key, usable(each)),
        may_be_empty=may_be_empty,
    )


@contextmanager
def matrix_source(
    name: str, holder: ObjectHolder[FloatArray], utt2spk: str
) -> Iterator[Callable[[str], FloatArray]]:
    """Gives each utterance its matrix, from a table or from one file for all."""
    if is_specifier(name):
        with RandomAccessReader(name, holder, utt2spk) as table:
            yield lambda key: found_in(table, key)
    elif utt2spk:
        raise UsageError(
            f"--utt2spk needs a table; put 'ark:' or 'scp:' before {quoted(name, 200)}"
        )
    else:
        matrix = read_value(name, holder)
        yield lambda _: matrix


def for_each_of_speakers(
    spk2utt: str,
    arguments: list[str],
    new_speaker: Callable[[], T],
    function: Callable[[str, FloatArray, T], FloatArray],
) -> None:
    """Like map_features, in the order of `spk2utt` and with a state for each speaker."""
    with (
        TableReader(spk2utt, TOKEN_VECTOR) as speakers,
        RandomAccessReader(arguments[-2], MATRIX) as table,
        TableWriter(arguments[-1], MATRIX) as writer,
    ):
        tally = Tally(table.name)
        for _, keys in log.progress(speakers, "speaker"):
            speaker = new_speaker()
            for key in keys:
                with tally.entry(key):
                    writer.write(key, function(key, usable(found_in(table, key)), speaker))
        if not tally.done + tally.skipped:
            raise NnetkitError(f"nothing to write: {speakers.name} lists no utterance")
        tally.finish()
