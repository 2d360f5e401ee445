"""What the YAML file of an encoder-decoder's experiment can say."""

from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.options import option, option_group
from nnetkit.recipe.augment import AugmentSettings
from nnetkit.recipe.settings_file import SettingsFile
from nnetkit.seq2seq.models.settings import ModelSettings


@dataclass
class TranslationTraining:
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
    threads: int = option(1, "Shares of every batch, which --num-threads can take side by side")

    def rate_at(self, done: float) -> float:
        """The learning rate once that share of the run is done."""
        rising = done / max(self.warmup, 1e-9)
        falling = (1 - done) / max(self.decay, 1e-9)
        return self.learning_rate * min(rising, 1, falling)


@dataclass
class TranslationExperiment:
    model: ModelSettings = option_group(ModelSettings, prefix="model")
    train: TranslationTraining = option_group(TranslationTraining, prefix="train")
    augment: AugmentSettings = option_group(AugmentSettings, prefix="augment")


_RANGES = {
    "train.epochs": (1, 1 << 14),
    "train.batch-size": (1, 1 << 14),
    "train.join": (1, 64),
    "train.learning-rate": (0, 1),
    "train.warmup": (0, 1),
    "train.decay": (0, 1),
    "train.weight-decay": (0, 1),
    "train.dropout": (0, 0.9),
    "train.label-smoothing": (0, 0.9),
    "train.seed": (0, 2**31),
    "train.threads": (1, 64),
    "augment.stretch": (0, 0.9),
    "augment.trim": (0, 0.4),
    "augment.warp": (0, 0.9),
    "augment.gain": (0, 64),
    "augment.tilt": (0, 64),
    "augment.time-mask": (0, 0.9),
    "augment.frequency-mask": (0, 0.9),
}


def read_experiment(path: str, experiment: TranslationExperiment) -> SettingsFile:
    """Fill in and check `experiment`, in which flags may have set some values already."""
    settings = SettingsFile(experiment, ["model.network"])
    settings.read(path)
    settings.require_ranges(_RANGES)
    for field, expected in experiment.model.mistakes():
        settings.require(False, "model." + field.replace("_", "-"), expected)
    for name, value in settings.values().items():
        if name.startswith("augment.") and not experiment.model.network:
            settings.require(value == 0, name, "0 for text")
    return settings
