"""The files of a lang folder that tell where words start and end."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.hmm.positions import POSITION_OF_SUFFIX
from nnetkit.io.files import input_name
from nnetkit.io.text import read_lines

WORD_POSITIONS = ("nonword", "begin", "internal", "end", "singleton")

# `word` is the one in the lattice, or 0 for an optional pause. Its arc gets `label` in its place.
PRONUNCIATION = np.dtype([(name, "<i4") for name in ("word", "label", "first", "length")])


class AlignLexicon(NamedTuple):
    pronunciations: NDArray[Any]  # of type PRONUNCIATION, in the order of their words
    phones: IntArray  # those of a pronunciation are `phones[first : first + length]`


def _is_id(text: str) -> bool:
    return text.isdecimal() and len(text) <= 10 and int(text) < 2**31


def read_word_boundaries(rxfilename: str, allow_commands: bool = True) -> dict[int, str]:
    """Each phone's position in a word, from word_boundary.int or the suffixes in phones.txt.

    It is empty if the phones do not tell.
    """
    positions = {}
    for number, line in enumerate(read_lines(rxfilename, allow_commands), 1):
        match line.split():
            case []:
                pass
            case [phone, position] if _is_id(phone) and position.lower() in WORD_POSITIONS:
                positions[int(phone)] = position.lower()
            case [name, phone] if _is_id(phone):
                positions[int(phone)] = POSITION_OF_SUFFIX.get(name[-2:], "nonword")
            case _:
                raise NnetkitError(
                    f"{input_name(rxfilename)}, line {number}: expected a line of "
                    f"word_boundary.int or of phones.txt, found {quoted(line)}"
                )
    return positions if {"begin", "singleton"} & set(positions.values()) else {}


def read_lexicon(rxfilename: str, allow_commands: bool = True) -> AlignLexicon:
    """An align_lexicon.int, whose lines are a word, the word to give out for it, and phones."""
    name = input_name(rxfilename)
    entries, phones = [], list[int]()
    for position, line in enumerate(read_lines(rxfilename, allow_commands), 1):
        fields = line.split()
        if not fields:
            continue
        if len(fields) < 2 or not all(map(_is_id, fields)):
            raise NnetkitError(
                f"{name}, line {position}: expected a line of align_lexicon.int, which has the ids "
                f"of two words and of phones, found {quoted(line)}"
            )
        word, label, *its_phones = map(int, fields)
        if word == 0 and not its_phones:
            raise NnetkitError(f"{name}, line {position}: word 0 is a pause, so it needs a phone")
        entries.append((word, label, len(phones), len(its_phones)))
        phones += its_phones
    if not entries:
        raise NnetkitError(f"{name}: the lexicon is empty")
    return AlignLexicon(np.array(sorted(entries), PRONUNCIATION), np.array(phones, np.int32))
