"""Results as Vosk writes them, down to the spaces: some programs cut the text out by position."""

from __future__ import annotations

import html
import json
from collections.abc import Sequence
from typing import Any

from nnetkit.asr.results import Alternative, Segment, Word, text_of

Fields = dict[str, Any]


def result_fields(segment: Segment, with_words: bool, alternatives: int = 0) -> Fields:
    """Of an utterance that has ended. `alternatives` is the number that was asked for."""
    if alternatives <= 0:
        return _sentence("text", "result", segment.words, with_words)
    return {
        "alternatives": [
            {"confidence": float(each.log_likelihood)}
            | _sentence("text", "result", each.words, with_words)
            for each in _alternatives(segment)
        ]
    }


def partial_fields(words: Sequence[Word], with_words: bool = False) -> Fields:
    return _sentence("partial", "partial_result", words, with_words)


def _alternatives(segment: Segment) -> Sequence[Alternative]:
    return segment.alternatives or [Alternative(segment.words, 1.0)]


def _sentence(text_key: str, words_key: str, words: Sequence[Word], with_words: bool) -> Fields:
    fields: Fields = {text_key: text_of(words)}
    if with_words and words:
        fields[words_key] = [_word_fields(word) for word in words]
    return fields


def _word_fields(word: Word) -> Fields:
    fields: Fields = {"word": word.text, "start": float(word.start), "end": float(word.end)}
    if word.confidence is not None:
        fields["conf"] = float(word.confidence)
    return fields


def as_json(value: Any, depth: int = 0) -> str:
    """Keys are sorted, floats have six decimals, and a list indents what it holds."""
    if isinstance(value, dict):
        indent = "  " * depth
        lines = (f'{indent}  "{key}" : {as_json(value[key], depth + 1)}' for key in sorted(value))
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(value, list):
        return "[" + ", ".join(as_json(item, depth + 1) for item in value) + "]"
    if isinstance(value, float):
        return f"{value:.6f}"
    return json.dumps(value, ensure_ascii=False)


def as_nlsml(segment: Segment) -> str:
    """The XML that MRCP servers return."""
    lines = []
    for each in _alternatives(segment):
        text = html.escape(each.text, quote=False)
        lines += [
            f'<interpretation grammar="default" confidence="{each.log_likelihood:g}">',
            f'<input mode="speech">{text}</input>',
            f"<instance>{text}</instance>",
        ]
        lines.append("</interpretation>")
    return _nlsml_document(lines)


def without_audio(alternatives: int = 0, nlsml: bool = False) -> str:
    """The result if there is nothing to report on. Its spacing differs from that of the others."""
    if alternatives <= 0:
        return '{"text": ""}'
    if not nlsml:
        return '{"alternatives" : [{"text": "", "confidence" : 1.0}] }'
    no_input = ["<instance/>", "<input><noinput/></input>"]
    return _nlsml_document(['<interpretation confidence="1.0">', *no_input, "</interpretation>"])


def _nlsml_document(lines: list[str]) -> str:
    return "\n".join(['<?xml version="1.0"?>', '<result grammar="default">', *lines, "</result>\n"])
