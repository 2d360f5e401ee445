"""A model's phones, and how a lexicon's names for them become their numbers."""

from __future__ import annotations

import string
from collections.abc import Mapping, Sequence

from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.fst.symbols import Symbols
from nnetkit.hmm.positions import POSITION_OF_SUFFIX


def position_marks(length: int) -> list[str]:
    """Those of the phones in a word of this length."""
    return ["_B", *["_I"] * (length - 2), "_E"] if length > 1 else ["_S"]


class PhoneSet:
    """Most models have four forms of a phone, by its position in the word: AH_B, AH_I, AH_E, AH_S.

    A lexicon has only the base, AH.
    """

    def __init__(self, table: Symbols) -> None:
        self.table, self.source = table, table.source
        self.names = {n: name for n, name in table.names.items() if n and not name.startswith("#")}
        if not self.names:
            raise NnetkitError(f"{self.source} has no phones")
        self.numbers = {name: number for number, name in self.names.items()}
        self.has_positions = any(name.endswith(("_B", "_S")) for name in self.numbers)
        self._bases = {self.base_of(number) for number in self.names}
        # Case tells phones apart in X-SAMPA, so it is overlooked only if all have the same.
        letters = "".join(base for base in self._bases if base.lower() not in ("sil", "spn", "nsn"))
        has_one_case = letters.isupper() or letters.islower()
        self._by_lower_case = {base.lower(): base for base in self._bases} if has_one_case else {}
        self._has_stress = any(base[-1:].isdigit() for base in self._bases)

    def position_of(self, phone: int) -> str:
        """As in word_boundary.int."""
        suffix = self.names[phone][-2:] if self.has_positions else ""
        return POSITION_OF_SUFFIX.get(suffix, "nonword")

    def base_of(self, phone: int) -> str:
        name = self.names[phone]
        return name if self.position_of(phone) == "nonword" else name[:-2]

    def forms_of(self, phone: int) -> list[int]:
        """The phone at all its positions."""
        base = self.base_of(phone) if phone in self.names else None
        return [each for each in self.names if self.base_of(each) == base]

    def find_base(self, typed: str) -> str | None:
        """CMUdict's AH0 is AH to a model that knows no stress."""
        if typed in self._bases:
            return typed
        if typed in self.numbers:
            return self.base_of(self.numbers[typed])
        plain = typed if self._has_stress else typed.rstrip(string.digits)
        return plain if plain in self._bases else self._by_lower_case.get(plain.lower())

    def of_word(self, typed: Sequence[str]) -> tuple[int, ...]:
        """The numbers of a pronunciation's phones."""
        phones = []
        for name, suffix in zip(typed, position_marks(len(typed))):
            base = self.find_base(name)
            if base is None:
                hint = suggestion(name, self._bases)
                raise NnetkitError(f"the phone {quoted(name)} is not in {self.source}{hint}")
            phone = self.numbers.get(base + suffix) or self.numbers.get(base)
            if phone is None:
                raise NnetkitError(f"the phone {quoted(base + suffix)} is not in {self.source}")
            phones.append(phone)
        return tuple(phones)

    def pause(self, name: str = "") -> int:
        """The phone that may stand between words. Kaldi's scripts number silence first."""
        if name:
            if name not in self.numbers:
                raise NnetkitError(f"the silence phone {quoted(name)} is not in {self.source}")
            return self.numbers[name]
        called_silence = [n for n, each in self.names.items() if each.lower() == "sil"]
        return min(called_silence or self.names)

    def silences(self, pause: int) -> list[int]:
        """Silence and noise, in all their forms. Only they have a form outside words."""
        if not self.has_positions:
            return [pause]
        bases = {name for n, name in self.names.items() if self.position_of(n) == "nonword"}
        return sorted(n for n in self.names if n == pause or self.base_of(n) in bases)


def numbered_phones(positions: Mapping[int, str], source: str) -> PhoneSet:
    """Names for the phones of word_boundary.int: p11 is the one whose forms start at number 11.

    Kaldi numbers a phone's forms in a row, so the next phone starts where a position repeats.
    """
    suffixes = {position: suffix for suffix, position in POSITION_OF_SUFFIX.items()}
    names, base = {}, ""
    seen: set[str] = set()
    for phone, position in sorted(positions.items()):
        if not seen or position in seen or position == "nonword":
            base, seen = f"p{phone}", set()
        seen.add(position)
        names[phone] = base + suffixes.get(position, "")
    return PhoneSet(Symbols(names, f"the phones of {source}"))
