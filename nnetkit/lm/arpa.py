r"""The one reader of ARPA files, plain or gzipped.

    \data\
    ngram 1=3
    ngram 2=1

    \1-grams:
    -99    <s>   -0.2        a log probability, the words, and perhaps a back-off weight
    -0.3   </s>
    -0.3   yes

    \2-grams:
    -0.1   <s> yes

    \end\
"""

from __future__ import annotations

import gzip
import zlib
from collections.abc import Iterator, Mapping
from typing import Any

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.files import input_name, open_input
from nnetkit.io.identify import LFS_POINTER, identify
from nnetkit.io.text import encode_text
from nnetkit.lm._arpa import Parser, WordMode
from nnetkit.lm.ngrams import MAX_ORDER, MAX_WORD, NgramModel

_CHUNK_BYTES = 1 << 18
_GZIP_FIRST_BYTE = b"\x1f"  # no text starts with it
_REASONS = (  # in the order of Parser.omissions
    "with a word that the table of words lacks",
    "whose history is not in the model",
    "that repeat an earlier one",
)


def read_arpa(
    rxfilename: str,
    vocabulary: Mapping[str, int] | None = None,
    *,
    skip_orphans: bool = False,
    allow_commands: bool = True,
) -> tuple[NgramModel, Mapping[str, int]]:
    """A model whose words are spelled out, and the number of each word.

    Without a `vocabulary`, words are numbered from 1 as they come. With one, n-grams of other
    words are left out, with a warning. An orphan is an n-gram whose history, its words less the
    last, is not in the model. Kaldi skips those in G.fst and refuses them in G.carpa.
    """
    mode = WordMode.GROWING_VOCABULARY if vocabulary is None else WordMode.FIXED_VOCABULARY
    parser = Parser(mode, MAX_ORDER, MAX_WORD, skip_orphans)
    for word, number in (vocabulary or {}).items():
        parser.add_word(encode_text(word), min(number, MAX_WORD + 1))  # refused if it is used
    model = _parse(parser, rxfilename, allow_commands)
    if vocabulary is None:
        found = parser.vocabulary()
        vocabulary = {_as_text(word): found[word] for word in sorted(found, key=found.__getitem__)}
    return model, vocabulary


def read_numbered_arpa(rxfilename: str, *, allow_commands: bool = True) -> NgramModel:
    """A model whose words are numbers already, as Kaldi's utils/map_arpa_lm.pl writes it."""
    parser = Parser(WordMode.NUMBERS_IN_FILE, MAX_ORDER, MAX_WORD, False)
    return _parse(parser, rxfilename, allow_commands)


def _parse(parser: Parser, rxfilename: str, allow_commands: bool) -> NgramModel:
    source = input_name(rxfilename)
    stream: Any
    try:
        with open_input(rxfilename, allow_commands) as stream:
            if stream.peek(1).startswith(_GZIP_FIRST_BYTE):
                stream = gzip.GzipFile(fileobj=stream, mode="rb")
                source += " (after gunzip)"
            for piece in _as_utf8(iter(lambda: stream.read(_CHUNK_BYTES), b""), source):
                parser.feed(piece)
        model = NgramModel(*parser.finish())
    except (EOFError, gzip.BadGzipFile, zlib.error) as error:
        raise NnetkitError(
            f"{input_name(rxfilename)}: this gzip file is cut short or damaged ({error})"
        ) from None
    except ValueError as error:
        raise NnetkitError(f"{source}, line {parser.line_number}: {error}") from None
    for reason, (count, first) in zip(_REASONS, parser.omissions(), strict=True):
        if count:
            example = quoted(_as_text(first))
            log.warn(f"{source}: left out {count} n-gram(s) {reason}, first {example}")
    return model


def _as_utf8(chunks: Iterator[bytes], source: str) -> Iterator[bytes]:
    """Without a BOM. Words in an older encoding keep their bytes, as they do in words.txt."""
    import webencodings

    for number, text in enumerate(webencodings.iter_decode(chunks, "utf-8", "surrogateescape")[0]):
        piece = encode_text(text)
        if number == 0 and (b"\0" in piece or piece.startswith(LFS_POINTER)):
            what = identify(piece) or "binary"
            raise NnetkitError(
                f"{source}: expected an ARPA language model, but this file is {what}"
            )
        yield piece


def _as_text(word: bytes) -> str:
    return word.decode("utf-8", "surrogateescape")
