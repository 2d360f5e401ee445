"""The settings of a model and of its training, as a YAML file and the flags give them."""

from __future__ import annotations

import os
from dataclasses import dataclass

from nnetkit.base.options import option, option_group
from nnetkit.recipe.experiment import AugmentSettings
from nnetkit.recipe.settings import Settings

_RANGES = {
    (0, 1 << 20): "model.source-subwords model.target-subwords model.min-count",
    (1, 1 << 14): "model.embedding-dim model.encoder-units model.decoder-units model.subsampling "
    "model.max-length train.epochs train.batch-size",
    (0, 64): "model.encoder-layers augment.gain augment.tilt",
    (1, 64): "model.decoder-layers train.join train.threads",
    (0, 1): "train.learning-rate train.warmup train.decay train.weight-decay",
    (0, 0.9): "train.dropout train.label-smoothing augment.stretch augment.warp "
    "augment.time-mask augment.frequency-mask",
    (0, 0.4): "augment.trim",
    (0, 2**31): "train.seed",
}


@dataclass
class ModelSettings:
    source_subwords: int = option(0, "How many subwords to learn; 0 for whole words")
    target_subwords: int = option(0, "The same for the target")
    min_count: int = option(1, "Whole words that are rarer become <unk>")
    embedding_dim: int = option(256, "Of both embeddings, and of the attention vector")
    tie_projection: bool = option(True, "Use the target's embedding as the projection")
    network: str = option("", "A config, xconfig or model that reads the source's features")
    subsampling: int = option(1, "Keep every n-th frame of that network's output")
    encoder_layers: int = option(1, "Of LSTMs; may be 0 after a network")
    encoder_units: int = option(128, "In each direction")
    bidirectional: bool = option(True, "Whether the encoder also reads backwards")
    decoder_layers: int = option(1, "Of LSTMs")
    decoder_units: int = option(256, "In each layer")
    max_length: int = option(200, "Longest source or target, in tokens or subsampled frames")


@dataclass
class TrainSettings:
    epochs: int = option(10, "Passes over the data")
    batch_size: int = option(64, "Sentences in a batch")
    join: int = option(1, "In each epoch, join random groups of up to so many pairs into one")
    learning_rate: float = option(0.002, "Adam's highest rate")
    warmup: float = option(0.04, "The share of the run over which the rate rises")
    decay: float = option(0.6, "The share of the run, at its end, over which the rate falls to 0")
    weight_decay: float = option(0.0, "Each step shrinks the weights by this times the rate")
    dropout: float = option(0.25, "On the embeddings, the memory and the attention vector")
    label_smoothing: float = option(0.1, "The share of each target that is spread over all words")
    seed: int = option(0, "For the first weights, the batches and dropout")
    threads: int = option(1, "Each works on a share of every batch")


@dataclass
class Experiment:
    model: ModelSettings = option_group(ModelSettings, prefix="model")
    train: TrainSettings = option_group(TrainSettings, prefix="train")
    augment: AugmentSettings = option_group(AugmentSettings, prefix="augment")


def check_settings(settings: Settings) -> None:
    for (low, high), names in _RANGES.items():
        for name in names.split():
            settings.require(low <= settings[name] <= high, name, f"{low:g} to {high:g}")
    if not settings["model.network"]:
        settings.require(settings["model.encoder-layers"], "model.encoder-layers", "at least 1")
        settings.require(settings["model.subsampling"] == 1, "model.subsampling", "1 for text")
        for name, value in settings.values().items():
            settings.require(not (name.startswith("augment.") and value), name, "0 for text")


def read_experiment(path: str, experiment: Experiment | None = None) -> Experiment:
    """Flags that have set values of `experiment` override the file."""
    experiment = experiment or Experiment()
    settings = Settings(experiment)
    settings.read(path, ["model.network"])
    check_settings(settings)
    network = experiment.model.network
    settings.require(not network or os.path.isfile(network), "model.network", "a file that exists")
    return experiment
