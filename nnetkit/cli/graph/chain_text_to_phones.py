from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from nnetkit.base.errors import NnetkitError, UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.graph._flat_start import rows_of_numbers
from nnetkit.cli.tables._entries import Skip, map_table, optional_writer
from nnetkit.cli.tool import tool
from nnetkit.fst.symbols import read_symbols
from nnetkit.graph.lexicon import Pronunciations
from nnetkit.graph.transcript import sample_phones
from nnetkit.io.files import commands_off
from nnetkit.io.holders import INT_VECTOR, TOKEN_VECTOR
from nnetkit.lm.spellings import is_punctuation, known_parts, spellings


@dataclass
class Options:
    edge_silprob: float = option(0.8, "Probability of silence at the start, and at the end")
    between_silprob: float = option(0.2, "Probability of silence between two words")
    srand: int = option(0, "Seed for the choice of silences and pronunciations")


@tool(
    usage="<lang-folder> <text-rspecifier> <phones-wspecifier> [<words-wspecifier>]",
    example="chain-text-to-phones lang ark:text ark:phones.int ark:text.int",
    arguments=(3, 4),
    options=[Options],
)
def main(arguments: list[str], options: Options) -> None:
    """Guess the phones of transcripts, for chain-est-phone-lm when there are no alignments.

    The last table gets the numbers of the words, for compile-train-graphs. A transcript with a
    word that the folder lacks is named and left out.
    """
    lang, text, phones_out = Path(arguments[0]), arguments[1], arguments[2]
    words_out = arguments[3] if len(arguments) > 3 else ""
    chances = options.edge_silprob, options.between_silprob
    if not all(0 <= chance <= 1 for chance in chances) or options.srand < 0:
        raise UsageError("the probabilities must be from 0 to 1, and --srand at least 0")
    with commands_off():
        number_of = read_symbols(str(lang / "words.txt")).finder()
        pronunciations = _read_pronunciations(lang / "phones/align_lexicon.int")
    if len(pauses := pronunciations.pop(0, {})) != 1:
        raise NnetkitError(f"{lang}/phones/align_lexicon.int needs one line for silence, as word 0")
    silence, rng = next(iter(pauses))[0], np.random.default_rng(options.srand)

    def find(typed: str) -> int | None:
        return next((n for n in map(number_of, spellings(typed)) if n in pronunciations), None)

    def word_numbers(typed: str) -> list[int]:
        numbers = known_parts(typed, find)
        if not (numbers or is_punctuation(typed)):
            raise Skip(f"{lang} has no pronunciation for {quoted(typed)}")
        return numbers

    with optional_writer(words_out, INT_VECTOR) as word_table:

        def phones_of(key: str, transcript: list[str]) -> list[int]:
            words = [number for typed in transcript for number in word_numbers(typed)]
            if word_table is not None:
                word_table.write(key, words)
            return sample_phones([pronunciations[word] for word in words], silence, rng, *chances)

        map_table(text, phones_out, TOKEN_VECTOR, phones_of, output=INT_VECTOR)


def _read_pronunciations(path: Path) -> dict[int, Pronunciations]:
    pronunciations: dict[int, Pronunciations] = {}
    for place, numbers in rows_of_numbers(str(path)):
        if len(numbers) < 3:
            raise NnetkitError(f"{place}: expected a word's number twice, and then its phones")
        pronunciations.setdefault(numbers[0], {})[tuple(numbers[2:])] = 0
    return pronunciations
