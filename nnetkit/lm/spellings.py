"""How a word that someone typed may be spelled in a table of words."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable, Iterator

UNKNOWN_WORDS = ("[unk]", "<unk>")  # a model has one of them, in any case, for all other speech
UNSPOKEN = re.compile(r"<eps>|</?s>|#[0-9]+")  # in the table of words, but not in the lexicon
_PUNCTUATION = ".,;:!?\"'()«»“”„…¿¡。、\uff0c\uff01\uff1f"
_HYPHEN = re.compile("[-\u2010-\u2015]")
_LONGEST_PART = 20  # characters


def spellings(typed: str) -> Iterator[str]:
    """The likeliest first: as typed, and then in another case or without outer punctuation."""
    if typed.strip(_PUNCTUATION).lower() in UNKNOWN_WORDS:
        forms = [typed, *UNKNOWN_WORDS]
    else:
        plain = unicodedata.normalize("NFC", typed).replace("\u2019", "'")
        forms = [typed, plain, plain.strip(_PUNCTUATION.replace("'", ""))]
        forms.append(plain.strip(_PUNCTUATION))
    for form in forms:
        for spelling in (form, form.lower(), form.upper(), form.capitalize()):
            if not UNSPOKEN.fullmatch(spelling):
                yield spelling


def known_parts(typed: str, find: Callable[[str], int | None]) -> list[int]:
    """The number of the word, or else those of the fewest words that make it up, or else none.

    It may be cut at hyphens, and beside the wide characters of Korean, Chinese and Japanese. These
    are whole syllables, and their models know shorter words than people write.
    """
    if number := find(typed):
        return [number]
    if len(pieces := _HYPHEN.split(typed)) > 1:
        found = [known_parts(piece, find) for piece in pieces if not is_punctuation(piece)]
        return [number for each in found for number in each] if all(found) else []
    text = unicodedata.normalize("NFC", typed)
    is_wide = [unicodedata.east_asian_width(character) in "WF" for character in text]
    fewest: dict[int, list[int]] = {0: []}  # for the text up to each cut
    for end in range(1, len(text) + 1):
        if end == len(text) or any(is_wide[end - 1 : end + 1]):
            starts = [start for start in range(end - _LONGEST_PART, end) if start in fewest]
            ways = [[*fewest[start], n] for start in starts if (n := find(text[start:end]))]
            if ways:
                fewest[end] = min(ways, key=len)
    return fewest.get(len(text), [])


def is_punctuation(typed: str) -> bool:
    """Whether it is only marks, such as a dash or the bullet of a list."""
    return all(unicodedata.category(character)[0] in "PC" for character in typed)
