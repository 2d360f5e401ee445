"""The settings of a model and of its training, as a YAML file has them."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from nnetkit.base.errors import NnetkitError, UsageError, located, quoted
from nnetkit.base.options import FlagSet, option, option_group
from nnetkit.io.text import read_text

MAX_LAYERS = 64


def _check_range(settings: Any, low: float, high: float, *names: str) -> None:
    for name in names:
        if not low <= getattr(settings, name) <= high:
            value, typed = getattr(settings, name), name.replace("_", "-")
            raise UsageError(f"{typed} is {value}, but must be from {low:g} to {high:g}")


@dataclass
class ModelSettings:
    source_subwords: int = option(0, "How many subwords to learn; 0 for whole words")
    target_subwords: int = option(0, "The same for the target")
    min_count: int = option(1, "Whole words that are rarer become <unk>")
    embedding_dim: int = option(256, "Of both embeddings, and of the attention vector")
    tie_projection: bool = option(True, "Use the target's embedding as the projection")
    network: str = option("", "A config or xconfig that reads features, beside the YAML file")
    subsampling: int = option(1, "Keep every n-th frame of that network's output")
    encoder_layers: int = option(1, "Of LSTMs; may be 0 after a network")
    encoder_units: int = option(128, "In each direction")
    bidirectional: bool = option(True, "Whether the encoder also reads backwards")
    decoder_layers: int = option(1, "Of LSTMs")
    decoder_units: int = option(256, "In each layer")
    max_length: int = option(200, "Longest source or target, in tokens or subsampled frames")

    def validate(self) -> None:
        _check_range(self, 0, 1 << 20, "source_subwords", "target_subwords", "min_count")
        _check_range(self, 1, 1 << 14, "embedding_dim", "encoder_units", "decoder_units")
        _check_range(self, 1, 1 << 14, "subsampling", "max_length")
        _check_range(self, 1, MAX_LAYERS, "decoder_layers")
        _check_range(self, 0 if self.network else 1, MAX_LAYERS, "encoder_layers")


@dataclass
class TrainingSettings:
    epochs: int = option(10, "Passes over the data")
    batch_size: int = option(64, "Sentences in a batch")
    learning_rate: float = option(0.002, "Adam's highest rate")
    warmup: float = option(0.04, "The part of the run over which the rate rises")
    decay: float = option(0.6, "The part of the run, at its end, over which the rate falls to 0")
    weight_decay: float = option(0.0, "Each step shrinks the weights by this times the rate")
    dropout: float = option(0.25, "On the embeddings, the memory and the attention vector")
    label_smoothing: float = option(0.1, "The part of each target that is spread over all words")
    seed: int = option(0, "For the first weights, the batches and dropout")
    threads: int = option(1, "Each works on a share of every batch")

    def validate(self) -> None:
        _check_range(self, 1, 1 << 16, "epochs", "batch_size")
        _check_range(self, 0, 1, "learning_rate", "warmup", "decay", "weight_decay")
        _check_range(self, 0, 0.99, "dropout", "label_smoothing")
        _check_range(self, 0, 2**31, "seed")
        _check_range(self, 1, 256, "threads")


@dataclass
class Settings:
    model: ModelSettings = option_group(ModelSettings, prefix="model")
    training: TrainingSettings = option_group(TrainingSettings, prefix="training")


def read_settings(path: str, overrides: Sequence[str] = ()) -> Settings:
    """`overrides` are words such as training.epochs=3."""
    import yaml

    settings, text = Settings(), read_text(path)
    flags = FlagSet(settings)
    with located(path):
        try:
            sections = yaml.load(text.expandtabs(2), yaml.BaseLoader) or {}
        except (yaml.YAMLError, RecursionError) as error:
            raise NnetkitError(f"this is not YAML: {' '.join(str(error).split())[:300]}") from None
        if not (isinstance(sections, dict) and all(type(v) is dict for v in sections.values())):
            raise NnetkitError("expected the sections 'model:' and 'training:', with settings")
        for section, entries in sections.items():
            for name, value in entries.items():
                if not isinstance(value, str):
                    raise NnetkitError(f"{quoted(f'{section}.{name}')} takes a single value")
                flags.set(f"--{section}.{name}={value}")
    if settings.model.network:
        settings.model.network = os.path.join(os.path.dirname(path), settings.model.network)
    for word in overrides:
        flags.set(f"--{word.removeprefix('--')}")
    with located(path):
        settings.model.validate()
        settings.training.validate()
    return settings
