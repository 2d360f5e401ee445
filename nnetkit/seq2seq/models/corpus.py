"""Reads training data: two files with a sentence on each line, or features and Kaldi's `text`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.files import input_name, is_specifier
from nnetkit.io.text import read_lines
from nnetkit.seq2seq.graph.layers import Network
from nnetkit.seq2seq.models.model import Pair, Seq2SeqModel, with_end
from nnetkit.seq2seq.models.settings import Experiment
from nnetkit.seq2seq.models.vocabulary import learn_vocabulary


class Corpus(NamedTuple):
    name: str
    places: list[str]
    sources: list[Any]  # lines, or matrices
    targets: list[str]


def check_source_kind(source: str, features: bool) -> None:
    if is_specifier(source) != features:
        wanted = "features, such as scp:feats.scp" if features else "a text file"
        raise NnetkitError(f"the source of this model is {wanted}, not {quoted(source)}")


def read_features(rspecifier: str) -> Iterator[tuple[str, FloatArray]]:
    from nnetkit.io.holders import MATRIX
    from nnetkit.io.tables import TableReader

    with TableReader(rspecifier, MATRIX) as reader:
        for key, matrix in reader:
            if not np.isfinite(matrix).all():
                raise NnetkitError(f"{rspecifier}: the features of {quoted(key)} hold NaN or inf")
            yield key, matrix


def check_dim(model: Seq2SeqModel, place: str, features: FloatArray) -> None:
    if len(features) and features.shape[1] != model.source_dim:
        raise NnetkitError(
            f"{place}: the features have dim {features.shape[1]}, but the model takes "
            f"{model.source_dim}"
        )


def read_corpus(source: str, target: str, features: bool) -> Corpus:
    check_source_kind(source, features)
    targets = read_lines(target)
    if not any(line.strip() for line in targets):
        raise NnetkitError(f"{input_name(target)} is empty, so there is nothing to train on")
    if not features:
        sources = read_lines(source)
        if len(sources) != len(targets):
            raise NnetkitError(
                f"{input_name(source)} has {len(sources)} lines, but {input_name(target)} has "
                f"{len(targets)}; they must be translations line by line"
            )
        places = [f"line {number + 1}" for number in range(len(sources))]
        return Corpus(input_name(source), places, sources, targets)
    lines = ((words[0], " ".join(words[1:])) for words in map(str.split, targets) if words)
    texts, matrices = _by_key(input_name(target), lines), _by_key(source, read_features(source))
    keys = [key for key in matrices if key in texts]
    lone = sorted(matrices.keys() ^ texts.keys())
    _warn_of_skips(source, list(map(quoted, lone)), "lack features or a transcript")
    places = [f"utterance {quoted(key)}" for key in keys]
    return Corpus(source, places, [matrices[key] for key in keys], [texts[key] for key in keys])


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


def new_model(experiment: Experiment, corpus: Corpus) -> Seq2SeqModel:
    """With random weights, and the vocabularies of the corpus."""
    s, seed = experiment.model, experiment.train.seed
    if not any(line.strip() for line in corpus.targets):
        raise NnetkitError(f"{corpus.name}: there is nothing to train on")
    target = learn_vocabulary(corpus.targets, s.target_subwords, s.min_count)
    model = Seq2SeqModel(s, Network(seed), target)
    if s.network:
        from nnetkit.nnet.loading import load_model_or_config

        model.front = load_model_or_config(s.network, seed, allow_commands=False).nnet
    else:
        model.source_vocabulary = learn_vocabulary(corpus.sources, s.source_subwords, s.min_count)
    model.forced()  # it makes the weights
    return model


def encode_corpus(model: Seq2SeqModel, corpus: Corpus) -> list[Pair]:
    pairs, skipped, most = [], [], model.settings.max_length
    for place, source, line in zip(corpus.places, corpus.sources, corpus.targets):
        if model.source_vocabulary is None:
            check_dim(model, f"{corpus.name}, {place}", source)
        else:
            source = with_end(model.source_vocabulary.encode(source))
        target = model.target_vocabulary.encode(line)
        if 0 < model.source_length(source) <= most and len(target) <= most:
            pairs.append((source, with_end(target)))
        else:
            skipped.append(place)
    _warn_of_skips(corpus.name, skipped, f"are empty or longer than model.max-length={most}")
    if not pairs:
        raise NnetkitError(f"{corpus.name}: no pair of source and target can be used")
    return pairs
