"""How a word that someone typed may be spelled in a table of words."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator

UNKNOWN_WORDS = ("[unk]", "<unk>")  # a model has one of them, in any case, for all other speech
UNSPOKEN = re.compile(r"<eps>|</?s>|#[0-9]+")  # in the table of words, but not in the lexicon
_PUNCTUATION = ".,;:!?\"'()«»“”„…¿¡。、\uff0c\uff01\uff1f"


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


def is_punctuation(typed: str) -> bool:
    """Whether it is only marks, such as a dash or the bullet of a list."""
    return all(unicodedata.category(character)[0] in "PC" for character in typed)
