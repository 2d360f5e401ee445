"""G from what users give as a language model: a list of phrases, a file of them, or ARPA."""

from __future__ import annotations

import gzip
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.fst.fst import Fst
from nnetkit.fst.symbols import Symbols
from nnetkit.io.text import read_lines, stream_lines
from nnetkit.lm.arpa import read_arpa
from nnetkit.lm.backoff_fst import backoff_fst
from nnetkit.lm.phrases import phrase_fst
from nnetkit.lm.spellings import UNKNOWN_WORDS, is_punctuation

Grammar = str | os.PathLike[str] | Iterable[str]  # a file, or the phrases themselves
_Phrase = tuple[str, str]  # its place for messages, and its text

_LIST = "the phrase list"
_PHRASE_SEPARATOR = re.compile("[,;|、\uff0c\uff1b]")  # also as Chinese writes them
_JSON_START = re.compile(r"""\s*(\[\s*["'\]]|\{)""")  # and not "[unk]"
_COMMENT = re.compile(r"\s*#")
_ARPA_HEAD_BYTES = 1 << 16  # a toolkit may write a preface before \data\
_GZIP = b"\x1f\x8b"
_BACKOFF = "#0"  # Kaldi's word for a back-off arc
_MOST_NAMED = 10


class KnownWords(NamedTuple):
    """The words that G may use, and what becomes of others."""

    find: Callable[[str], int | None]  # the number of a word as it was typed
    strict: bool  # whether another word is an error, or is left out with a warning
    owner: str = "the model's vocabulary"
    advice: str = ""  # ends the error


def source_of(grammar: Grammar) -> str:
    """What messages call it."""
    return os.fspath(grammar) if isinstance(grammar, str | os.PathLike) else _LIST


def grammar_fst(grammar: Grammar, words: KnownWords) -> Fst:
    """An acceptor of the words' numbers, whose back-off arcs are epsilons."""
    source = source_of(grammar)
    if not isinstance(grammar, str | os.PathLike):
        return _of_phrases(_numbered(grammar, source), source, words)
    if _is_arpa(source):
        return _of_arpa(source, words)
    return _of_phrases(_read_phrases(source), source, words)


def renumbered(model: Fst, table: Symbols, source: str, words: KnownWords) -> Fst:
    """A finished n-gram model, such as G.fst or Gr.fst, in the form that `grammar_fst` gives."""
    arcs, sources = model.arcs().copy(), model.sources()
    labels, label_of_arc = np.unique(arcs["output"], return_inverse=True)
    pairs = sources.astype(np.int64) << 32 | arcs["output"]
    if model.start < 0 or len(np.unique(pairs)) < len(pairs):
        raise NnetkitError(f"{source} is not an n-gram model, so nothing can be added to it")
    names = [table.look_up([label])[0] if label else _BACKOFF for label in labels.tolist()]
    numbers = np.array([words.find(name) or 0 for name in names], np.int32)
    expected = (_BACKOFF, *UNKNOWN_WORDS)
    missing = [name for name, n in zip(names, numbers) if not n and name.lower() not in expected]
    _report_missing(dict.fromkeys(missing, ""), source, words)
    arcs["input"] = arcs["output"] = numbers[label_of_arc]
    kept = ((numbers != 0) | np.array([name == _BACKOFF for name in names], bool))[label_of_arc]
    return Fst.from_arcs(model.start, model.states["final_cost"], sources[kept], arcs[kept])


def phrases_of_json(text: str, source: str = _LIST) -> list[str]:
    """Vosk's form of a phrase list."""
    expected = 'expected a JSON list of phrases, as in ["yes", "no thanks"]'
    try:
        phrases = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise NnetkitError(f"{source}: {expected} ({error})") from None
    if not (isinstance(phrases, list) and all(isinstance(each, str) for each in phrases)):
        raise NnetkitError(f"{source}: {expected}, found {quoted(text.strip())}")
    return phrases


def _numbered(phrases: Iterable[str], source: str) -> Iterator[_Phrase]:
    if not isinstance(phrases, Iterable):
        raise NnetkitError(f"expected a file or a list of phrases, found {phrases!r:.40}")
    for number, phrase in enumerate(phrases, 1):
        if not isinstance(phrase, str):
            raise NnetkitError(f"{source}: phrase {number} is {phrase!r:.40}, and not a string")
        yield f"phrase {number}", phrase


def _is_arpa(path: str) -> bool:
    if not Path(path).is_file():  # a pipe can be read only once, and is taken for phrases
        return False
    with open(path, "rb") as file:
        head = file.read(_ARPA_HEAD_BYTES)
    is_gzip = head.startswith(_GZIP)
    return is_gzip or b"\\data\\" in head.replace(b"\0", b"").lower()  # UTF-16 has the zeros


def _read_phrases(path: str) -> Iterable[_Phrase]:
    lines = read_lines(path, allow_commands=False)
    if _JSON_START.match(text := "\n".join(lines)):
        return _numbered(phrases_of_json(text, path), path)
    return [(f"line {n}", line) for n, line in enumerate(lines, 1) if not _COMMENT.match(line)]


def _of_phrases(phrases: Iterable[_Phrase], source: str, words: KnownWords) -> Fst:
    find = cache(words.find)
    sentences: list[list[int]] = []
    missing: dict[str, str] = {}
    for place, text in phrases:
        for part in _PHRASE_SEPARATOR.split(text):
            sentence = []
            for word in part.split():
                if number := find(word):
                    sentence.append(number)
                elif not is_punctuation(word):
                    missing.setdefault(word, f" ({place})")
            if sentence:
                sentences.append(sentence)
    _report_missing(missing, source, words)
    if not sentences and words.strict:
        raise NnetkitError(f"{source} has no phrases")
    return phrase_fst(sentences or [[]])


def _of_arpa(path: str, words: KnownWords) -> Fst:
    ngrams, own_numbers = read_arpa(path, skip_orphans=True, allow_commands=False)
    marks = {word.lower(): n for word, n in own_numbers.items() if word.lower() in ("<s>", "</s>")}
    if len(marks) < 2:
        raise NnetkitError(f"{path}: a language model needs the unigrams <s> and </s>")
    numbers = np.zeros(max(own_numbers.values()) + 1, np.int32)
    missing = {}
    for word, own_number in own_numbers.items():
        numbers[own_number] = words.find(word) or 0
        # Toolkits add <unk> unasked, so a model without one is no fault of the file's.
        if not numbers[own_number] and word.lower() not in (*marks, *UNKNOWN_WORDS):
            missing[word] = ""
    if missing:
        missing.update(_unigram_lines(path, set(list(missing)[:_MOST_NAMED])))
    _report_missing(missing, path, words)
    with located(path):
        fst = backoff_fst(ngrams, marks["<s>"], marks["</s>"])
    arcs = fst.arcs().copy()
    arcs["output"] = numbers[arcs["input"]]
    kept = (arcs["input"] == 0) | (arcs["output"] != 0)
    arcs["input"] = arcs["output"]
    return Fst.from_arcs(fst.start, fst.states["final_cost"], fst.sources()[kept], arcs[kept])


def _unigram_lines(path: str, wanted: set[str]) -> dict[str, str]:
    """The place of each word for a message. The parser keeps none, so this reads the file again."""
    places: dict[str, str] = {}
    with open(path, "rb") as file:
        stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
        in_unigrams = False
        for number, line in enumerate(stream_lines(stream, path, keep_bytes=True), 1):
            fields = line.split()
            if fields and fields[0].startswith("\\"):
                if in_unigrams:
                    break
                in_unigrams = fields[0].startswith("\\1-")
            elif in_unigrams and len(fields) > 1 and fields[1] in wanted:
                places[fields[1]] = f" (line {number})"
    return places


def _report_missing(places: dict[str, str], source: str, words: KnownWords) -> None:
    if not places:
        return
    named = ", ".join(quoted(word) + places[word] for word in list(places)[:_MOST_NAMED])
    if len(places) > _MOST_NAMED:
        named += f" and {len(places) - _MOST_NAMED} more"
    if words.strict:
        raise NnetkitError(f"{source}: {words.owner} lacks {named}{words.advice}")
    log.warn(f"Ignoring word missing in vocabulary: {named}")
