"""Replaces a model's language model at run time, by a list of phrases or by an ARPA file."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import numpy as np

from nnetkit.asr.graph_words import GraphDecoder
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.vocabulary import UNKNOWN_WORDS, is_punctuation
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.fst.fst import Fst
from nnetkit.io.text import read_lines
from nnetkit.lm.arpa import read_arpa
from nnetkit.lm.backoff_fst import backoff_fst
from nnetkit.lm.phrases import phrase_fst

Grammar = str | os.PathLike[str] | Iterable[str]  # a file, or the phrases themselves
_Phrase = tuple[str, str]  # its place for messages, and its text

_LIST = "the phrase list"
_PHRASE_SEPARATOR = re.compile("[,;|、\uff0c\uff1b]")  # also as Chinese writes them
_JSON_START = re.compile(r"""\s*(\[\s*["'\]]|\{)""")  # and not "[unk]"
_COMMENT = re.compile(r"\s*#")
_ARPA_HEAD_BYTES = 1 << 16  # a toolkit may write a preface before \data\
_MOST_NAMED = 10


def grammar_decoder(model: SpeechModel, grammar: Grammar, *, strict: bool = True) -> GraphDecoder:
    """What a `Recognizer` or `Transcriber` takes in place of the model's decoder.

    A word that the model lacks is an error, or without `strict` is left out with a warning.
    """
    if reason := why_no_grammar(model):
        raise NnetkitError(reason)
    decoder = model.decoder
    assert isinstance(decoder, GraphDecoder)
    if not isinstance(grammar, str | os.PathLike):
        source, fst = _LIST, _of_phrases(decoder, _numbered(grammar, _LIST), _LIST, strict)
    elif _is_arpa(source := os.fspath(grammar)):
        fst = _of_arpa(decoder, source, strict)
    else:
        fst = _of_phrases(decoder, _read_phrases(source), source, strict)
    arcs = fst.arcs().copy()
    arcs["input"] = decoder.vocabulary.lexicon_labels(arcs["output"])
    fst = Fst.from_arcs(fst.start, fst.states["final_cost"], fst.sources(), arcs)
    lexicon = decoder.search.graph.lexicon
    assert lexicon
    return decoder.with_graph(lexicon.with_grammar(fst, source))


def why_no_grammar(model: SpeechModel) -> str:
    """Empty if the model can take one."""
    start = f"the model in {model.folder.root} cannot take a phrase list or another language model"
    if not isinstance(model.decoder, GraphDecoder):
        return f"{start}: it is a CTC model, which spells its words and has no lexicon"
    if model.decoder.search.graph.lexicon is None:
        return (
            f"{start}: its own is compiled into HCLG.fst. That needs a graph in two parts, "
            "HCLr.fst and Gr.fst, as Vosk's small models have and mkgraph_lookahead.sh makes"
        )
    return ""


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
    is_gzip = head.startswith(b"\x1f\x8b")
    return is_gzip or b"\\data\\" in head.replace(b"\0", b"").lower()  # UTF-16 has the zeros


def _read_phrases(path: str) -> Iterable[_Phrase]:
    lines = read_lines(path, allow_commands=False)
    if _JSON_START.match(text := "\n".join(lines)):
        return _numbered(phrases_of_json(text, path), path)
    return [(f"line {n}", line) for n, line in enumerate(lines, 1) if not _COMMENT.match(line)]


def _of_phrases(
    decoder: GraphDecoder, phrases: Iterable[_Phrase], source: str, strict: bool
) -> Fst:
    find = cache(decoder.vocabulary.find)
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
    _report_missing(missing, source, strict)
    if not sentences and strict:
        raise NnetkitError(f"{source} has no phrases")
    return phrase_fst(sentences or [[]])


def _of_arpa(decoder: GraphDecoder, path: str, strict: bool) -> Fst:
    ngrams, own_numbers = read_arpa(path, skip_orphans=True, allow_commands=False)
    marks = {word.lower(): n for word, n in own_numbers.items() if word.lower() in ("<s>", "</s>")}
    if len(marks) < 2:
        raise NnetkitError(f"{path}: a language model needs the unigrams <s> and </s>")
    numbers = np.zeros(max(own_numbers.values()) + 1, np.int32)
    missing = {}
    for word, own_number in own_numbers.items():
        numbers[own_number] = decoder.vocabulary.find(word) or 0
        # Toolkits add <unk> unasked, so a model without one is no fault of the file's.
        if not numbers[own_number] and word.lower() not in (*marks, *UNKNOWN_WORDS):
            missing[word] = ""
    _report_missing(missing, path, strict)
    with located(path):
        fst = backoff_fst(ngrams, marks["<s>"], marks["</s>"])
    arcs = fst.arcs().copy()
    arcs["output"] = numbers[arcs["input"]]
    kept = (arcs["input"] == 0) | (arcs["output"] != 0)
    return Fst.from_arcs(fst.start, fst.states["final_cost"], fst.sources()[kept], arcs[kept])


def _report_missing(places: dict[str, str], source: str, strict: bool) -> None:
    if not places:
        return
    named = ", ".join(quoted(word) + places[word] for word in list(places)[:_MOST_NAMED])
    if len(places) > _MOST_NAMED:
        named += f" and {len(places) - _MOST_NAMED} more"
    if strict:
        raise NnetkitError(f"{source}: the model's vocabulary lacks {named}")
    log.warn(f"Ignoring word missing in vocabulary: {named}")
