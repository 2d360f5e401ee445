"""Reads a lexicon in any of the forms that Kaldi, CMUdict, Sphinx and MFA keep one.

;;; a comment
either     IY DH ER
either(2)  0.4  AY DH ER   # a variant, with its probability
"""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.graph.phones import PhoneSet, position_marks
from nnetkit.io.files import input_name
from nnetkit.io.text import encode_text, read_lines
from nnetkit.lm.spellings import UNSPOKEN, spellings

Pronunciations = dict[tuple[int, ...], float]  # the cost of each sequence of phones

_FIELD = re.compile(r"\S+", re.ASCII)  # a word may hold a no-break space
_COMMENT = re.compile(r";;.*|#+|//+|;")  # as a line's first field
_COMMENT_MARKS = ("#", ";", "//")
_VARIANT = re.compile(r"(?<=.)\([0-9]+\)$")
_NUMBER = re.compile(r"[-+]?([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?")
_WITH_SILENCE_PROBABILITIES = 4  # the numbers on a line of lexiconp_silprob.txt


class Lexicon:
    """Words are numbered from 1 in the order of their bytes, as in Kaldi's words.txt."""

    def __init__(self, entries: dict[str, Pronunciations], source: str) -> None:
        self.source = source
        self.words = dict(enumerate(sorted(entries, key=encode_text), 1))
        self.pronunciations = {number: entries[word] for number, word in self.words.items()}
        self._numbers = {word: number for number, word in self.words.items()}

    def find(self, typed: str) -> int | None:
        """As typed is best; else case and outer punctuation do not count."""
        return next(filter(None, map(self._numbers.get, spellings(typed))), None)


def read_lexicon(paths: Sequence[str], phones: PhoneSet) -> Lexicon:
    """The entries of all the files."""
    entries: dict[str, Pronunciations] = {}
    for path in paths:
        _add_entries(entries, path, phones)
    return Lexicon(entries, " and ".join(map(input_name, paths)))


def phones_in_lexicon(path: str) -> list[str]:
    """Their names in order, without marks such as _B, for a model that has no table of them yet."""
    names: set[str] = set()
    for line in read_lines(path, allow_commands=False, keep_bytes=True):
        word, fields = _split(line)
        if not (word.startswith(_COMMENT_MARKS) or UNSPOKEN.fullmatch(word)):
            typed = list(dropwhile(_NUMBER.fullmatch, fields))
            is_marked = [name[-2:] for name in typed] == position_marks(len(typed))
            names.update(name[:-2] if is_marked else name for name in typed)
    return sorted(names)


def _split(line: str) -> tuple[str, list[str]]:
    """The first field, and the others up to a comment."""
    first, *fields = _FIELD.findall(line) or ["#"]
    return first, list(takewhile(lambda field: not field.startswith("#"), fields))


def _add_entries(entries: dict[str, Pronunciations], path: str, phones: PhoneSet) -> None:
    source, count, has_unused_numbers = input_name(path), 0, False
    for position, line in enumerate(read_lines(path, allow_commands=False, keep_bytes=True), 1):
        first, fields = _split(line)
        if _is_comment(first, fields, phones) or UNSPOKEN.fullmatch(first):  # Sphinx lists <s>
            continue
        word = _VARIANT.sub("", first)
        numbers = list(takewhile(lambda field: _is_number(field, phones), fields))
        with located(f"{source}, line {position}, word {quoted(word)}"):
            if len(numbers) == len(fields):
                raise NnetkitError("it has no pronunciation; expected phones after the word")
            cost, sequence = _cost(numbers), phones.of_word(fields[len(numbers) :])
        known = entries.setdefault(word, {})
        known[sequence] = min(cost, known.get(sequence, math.inf))
        count += 1
        has_unused_numbers |= len(numbers) > 1
    if not count:
        raise NnetkitError(f"{source} has no words; expected a word and its phones on each line")
    if has_unused_numbers:
        log.warn(f"{source}: the words' own probabilities of silence are not used")


def _is_comment(first: str, fields: list[str], phones: PhoneSet) -> bool:
    """CMUdict has words such as #HASH-MARK, so what follows the first field decides there."""
    if _COMMENT.fullmatch(first):
        return True
    return first.startswith(_COMMENT_MARKS) and not (
        fields and all(phones.find_base(field) or _is_number(field, phones) for field in fields)
    )


def _is_number(field: str, phones: PhoneSet) -> bool:
    return bool(_NUMBER.fullmatch(field)) and not phones.find_base(field)


def _cost(numbers: list[str]) -> float:
    if not numbers:
        return 0.0
    probability = float(numbers[0].replace(",", "."))
    if len(numbers) not in (1, _WITH_SILENCE_PROBABILITIES) or not 0 < probability <= 1:
        found = quoted(" ".join(numbers))
        raise NnetkitError(f"expected a probability above 0 and at most 1, found {found}")
    return -math.log(probability)
