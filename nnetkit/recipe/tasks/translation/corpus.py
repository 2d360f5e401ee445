"""Reads training data: two files with a sentence on each line, or features and Kaldi's `text`."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from typing import Any, NamedTuple

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.files import input_name
from nnetkit.io.text import encode_text, read_lines
from nnetkit.recipe.settings_file import digest
from nnetkit.seq2seq.models.features import check_dim, check_source_kind, read_features
from nnetkit.seq2seq.models.model import Pair, Seq2SeqModel, with_end
from nnetkit.seq2seq.models.vocabulary import TokenVocabulary, normalized


class ParallelCorpus(NamedTuple):
    name: str
    places: list[str]  # what messages call each pair
    sources: list[Any]  # lines, or matrices
    targets: list[str]


def read_corpus(source: str, target: str, has_features: bool) -> ParallelCorpus:
    check_source_kind(source, has_features)
    targets = read_lines(target)
    if not any(line.strip() for line in targets):
        raise NnetkitError(f"{input_name(target)} is empty, so there is nothing to train on")
    if has_features:
        return _pair_by_key(source, target, targets)
    return _pair_by_line(source, target, targets)


def _pair_by_line(source: str, target: str, targets: list[str]) -> ParallelCorpus:
    sources = read_lines(source)
    if len(sources) != len(targets):  # perhaps only by blank lines at the end
        for lines in (sources, targets):
            while lines and not lines[-1].strip():
                lines.pop()
    if len(sources) != len(targets):
        raise NnetkitError(
            f"{input_name(source)} has {len(sources)} lines, but {input_name(target)} has "
            f"{len(targets)}; they must be translations line by line"
        )
    places = [f"line {number + 1}" for number in range(len(sources))]
    return ParallelCorpus(input_name(source), places, sources, targets)


def _pair_by_key(source: str, target: str, lines: list[str]) -> ParallelCorpus:
    transcripts = ((words[0], " ".join(words[1:])) for words in map(str.split, lines) if words)
    texts = _by_key(input_name(target), transcripts)
    matrices = _by_key(source, read_features(source))
    unpaired = sorted(matrices.keys() ^ texts.keys())
    _warn_of_skips(source, list(map(quoted, unpaired)), "lack features or a transcript")
    keys = [key for key in matrices if key in texts]
    if not any(texts[key] for key in keys):
        raise NnetkitError(f"{source}: there is nothing to train on")
    places = [f"utterance {quoted(key)}" for key in keys]
    sources, targets = [matrices[key] for key in keys], [texts[key] for key in keys]
    return ParallelCorpus(source, places, sources, targets)


def _by_key(name: str, entries: Iterator[tuple[str, Any]]) -> dict[str, Any]:
    values = {}
    for key, value in entries:
        if key in values:
            raise NnetkitError(f"{name} has the key {quoted(key)} twice; each may appear once")
        values[key] = value
    return values


def _warn_of_skips(name: str, places: list[str], cause: str) -> None:
    if places:
        listed = ", ".join(places[:10]) + (", ..." if len(places) > 10 else "")
        log.warn(f"{name}: skipped {len(places)} that {cause}: {listed}")


def side_digest(side: list[Any]) -> str:
    """Of the sources or the targets. It ignores what a model cannot see, such as extra spaces."""
    if isinstance(side[0], str):
        return digest(encode_text("\n".join(map(normalized, side)).rstrip()))
    total = hashlib.sha256()
    for features in side:
        total.update(repr(features.shape).encode() + features.tobytes())
    return digest(total.digest())


def encode_corpus(
    model: Seq2SeqModel, corpus: ParallelCorpus, as_typed: bool = False
) -> list[Pair]:
    """With `as_typed`, the Unicode form of the text is not adapted to the vocabularies."""

    def encode(vocabulary: TokenVocabulary, line: str) -> list[int]:
        return vocabulary.look_up(line) if as_typed else vocabulary.encode(line)

    pairs, skipped, longest = [], [], model.settings.max_length
    for place, source, line in zip(corpus.places, corpus.sources, corpus.targets):
        if model.source_vocabulary is None:
            check_dim(model, f"{corpus.name}, {place}", source)
        else:
            source = with_end(encode(model.source_vocabulary, source))
        target = encode(model.target_vocabulary, line)
        if 0 < model.source_length(source) <= longest and len(target) <= longest:
            pairs.append((source, with_end(target)))
        else:
            skipped.append(place)
    _warn_of_skips(corpus.name, skipped, f"are empty or longer than model.max-length={longest}")
    if not pairs:
        raise NnetkitError(f"{corpus.name}: no pair of source and target can be used")
    return pairs
