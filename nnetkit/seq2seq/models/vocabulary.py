"""Lines of text to ids and back, by whole words or by subwords."""

from __future__ import annotations

import io
import unicodedata
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.extras import import_extra
from nnetkit.io.text import encode_text

UNKNOWN, END = 0, 1  # END also starts a sentence
_RESERVED = ("<unk>", "</s>")


def normalized(line: str) -> str:
    """With single spaces, and in Unicode's composed form: "ü" is one character and not two."""
    return unicodedata.normalize("NFC", " ".join(line.split()))


class TokenVocabulary(ABC):
    kind: str
    data: bytes  # all that a model file needs

    def encode(self, line: str) -> list[int]:
        """The ids of a line, which are the same for all of its Unicode forms."""
        if not line.isascii():
            line = " ".join(map(self._best_spelling, line.split()))
        return self.look_up(line)

    def _best_spelling(self, word: str) -> str:
        """We learn vocabularies from composed text, but a stored one may hold any form, or several.

        The best has the fewest unknown pieces, then the fewest pieces, then the most frequent
        ones, whose ids are the lowest.
        """
        if word.isascii():
            return word

        def cost(spelling: str) -> tuple[int, int, int]:
            ids = self.look_up(spelling)
            return ids.count(UNKNOWN), len(ids), sum(ids)

        composed, decomposed = (unicodedata.normalize(form, word) for form in ("NFC", "NFD"))
        return min(dict.fromkeys([composed, decomposed, word]), key=cost)

    @abstractmethod
    def look_up(self, line: str) -> list[int]:
        """The ids of exactly these characters."""

    @abstractmethod
    def decode(self, ids: Sequence[int]) -> str: ...

    @abstractmethod
    def piece(self, number: int) -> str: ...

    @abstractmethod
    def __len__(self) -> int: ...


class Words(TokenVocabulary):
    kind = "words"

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._words = [*_RESERVED, *data.decode("utf-8", "surrogateescape").split()]
        self._ids = {word: number for number, word in enumerate(self._words) if number != END}

    @classmethod
    def learn(cls, lines: Sequence[str], min_count: int) -> Words:
        counts = Counter(word for line in lines for word in line.split() if word not in _RESERVED)
        kept = [word for word, count in counts.most_common() if count >= min_count]
        return cls(encode_text(" ".join(kept)))

    def __len__(self) -> int:
        return len(self._words)

    def look_up(self, line: str) -> list[int]:
        return [self._ids.get(word, UNKNOWN) for word in line.split()]

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self._words[number] for number in ids if number != END)

    def piece(self, number: int) -> str:
        return self._words[number]


def _clean(line: str) -> str:
    """SentencePiece knows no white space but the plain space, and takes only valid UTF-8."""
    return " ".join(line.split()).encode("utf-8", "replace").decode()


class Subwords(TokenVocabulary):
    """Byte-pair encoding that changes no character, and never joins two words."""

    kind = "subwords"

    def __init__(self, data: bytes) -> None:
        self.data = data
        self._processor = import_extra("sentencepiece", "translate").SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(data)
        except (RuntimeError, OSError, ValueError):
            raise NnetkitError("the table of subwords is damaged") from None

    @classmethod
    def learn(cls, lines: Sequence[str], size: int) -> Subwords:
        """There may be fewer than `size`, if the text is small."""
        model = io.BytesIO()
        try:
            import_extra("sentencepiece", "translate").SentencePieceTrainer.train(
                sentence_iterator=map(_clean, lines),
                model_writer=model,
                model_type="bpe",
                vocab_size=size,
                hard_vocab_limit=False,
                character_coverage=1.0,
                normalization_rule_name="identity",
                split_by_unicode_script=False,
                unk_id=UNKNOWN,
                unk_surface=_RESERVED[UNKNOWN],
                eos_id=END,
                bos_id=-1,
                num_threads=1,
                minloglevel=2,
            )
        except (RuntimeError, ValueError) as error:
            cause = quoted(str(error).rpartition("] ")[2], 200)
            raise NnetkitError(f"cannot learn {size} subwords: {cause}") from None
        return cls(model.getvalue())

    def __len__(self) -> int:
        return int(self._processor.get_piece_size())

    def look_up(self, line: str) -> list[int]:
        return list(self._processor.encode(_clean(line)))

    def decode(self, ids: Sequence[int]) -> str:
        return " ".join(self._processor.decode([int(number) for number in ids]).split())

    def piece(self, number: int) -> str:
        return str(self._processor.id_to_piece(int(number)))


def learn_vocabulary(lines: Sequence[str], subwords: int, min_count: int) -> TokenVocabulary:
    lines = [normalized(line) for line in lines]
    return Subwords.learn(lines, subwords) if subwords else Words.learn(lines, min_count)
