from __future__ import annotations

import sys
from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.options import ignored_option
from nnetkit.cli.decode._scoring import ModeOptions
from nnetkit.cli.tool import tool
from nnetkit.decode.error_rate import word_errors
from nnetkit.io.holders import TOKEN_VECTOR
from nnetkit.io.tables import RandomAccessReader, TableReader


@dataclass
class Options(ModeOptions):
    text: bool = ignored_option(False, "words are always compared as text")


def _percent(part: int, whole: int) -> str:
    if not whole:
        return "inf" if part else "nan"
    return f"{np.float32(100 * part / whole):.2f}"


@tool(
    usage="<reference-rspecifier> <hypothesis-rspecifier>",
    example="compute-wer --mode=present ark:data/test/text ark:hyp.txt",
    arguments=2,
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Print the word and sentence error rates."""
    words = sentences = wrong = absent = 0
    edits = np.zeros(3, np.int64)
    with (
        TableReader(arguments[0], TOKEN_VECTOR) as references,
        RandomAccessReader(arguments[1], TOKEN_VECTOR) as hypotheses,
    ):
        for key, reference in log.progress(references):
            hypothesis = options.look_up(hypotheses, key, reference)
            if hypothesis is None:
                absent += 1
                if options.mode == "present":
                    continue
            errors = word_errors(reference, hypothesis or [])
            edits += errors
            words, sentences, wrong = words + len(reference), sentences + 1, wrong + any(errors)
    inserted, deleted, substituted = edits.tolist()
    total = inserted + deleted + substituted
    sys.stdout.write(
        f"%WER {_percent(total, words)} [ {total} / {words}, {inserted} ins, {deleted} del, "
        f"{substituted} sub ]{' [PARTIAL]' if absent else ''}\n"
        f"%SER {_percent(wrong, sentences)} [ {wrong} / {sentences} ]\n"
        f"Scored {sentences} sentences, {absent} not present in hyp.\n"
    )
