"""What an experiment's YAML file can say."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass

from nnetkit.base.errors import located
from nnetkit.base.options import option, option_group
from nnetkit.recipe.settings import Settings
from nnetkit.train.schedules import DropoutSchedule, decayed_rate

FILE_SETTINGS = ("network", "features.config", "features.ivectors", "init.model", "init.units")


@dataclass
class FeatureSettings:
    type: str = option(
        "fbank",
        "Computed from the audio, or existing: the folder's feats.scp as it is",
        choices=("fbank", "mfcc", "existing"),
    )
    config: str = option("", "Options for compute-fbank-feats or compute-mfcc-feats")
    ivectors: str = option("", "An scp of each utterance's i-vectors, if the network takes them")


@dataclass
class InitSettings:
    model: str = option("", "Start from this model; `network` may then add layers to it")
    units: str = option("", "The units.txt of that model; by default the one beside it")
    replace_output: bool = option(False, "Give it a new output layer, for the units of this data")
    freeze: str = option("", "Components that stay as they are, as patterns such as tdnn1.*")


@dataclass
class TrainSettings:
    epochs: int = option(10, "Passes over the data")
    minibatch_frames: int = option(4000, "Input frames in a minibatch")
    join_frames: int = option(
        0, "Join a speaker's utterances, anew in each epoch, into sequences of up to this length"
    )
    optimizer: str = option("sgd", "sgd has natural gradient", choices=("sgd", "adam"))
    initial_rate: float = option(0.002, "Learning rate at the start; it decays exponentially")
    final_rate: float = option(0.0002, "Learning rate at the end")
    warmup: float = option(0.0, "Share of the run over which the rate first rises from 0")
    momentum: float = option(0.0, "For sgd: how much of a step carries on into the next")
    max_param_change: float = option(2.0, "Limit on the norm of a whole step; 0 for none")
    dropout_schedule: str = option("", "Dropout proportions over the run, as 0,0@0.2,0.5@0.5,0")
    average_epochs: int = option(1, "The final model is the average of this many last epochs")
    valid_share: float = option(0.05, "Share of the utterances that is held out for validation")
    jobs: int = option(1, "Parallel jobs, whose models are averaged after each iteration")
    iteration_minibatches: int = option(200, "Most minibatches of a job between two checkpoints")

    def learning_rate(self, fraction: float) -> float:
        """Averaging divides each job's step by their number, so as in Kaldi sgd multiplies it."""
        rate = decayed_rate(self.initial_rate, self.final_rate, fraction)
        rise = min(1.0, fraction / self.warmup) if self.warmup else 1.0
        return rate * rise * (self.jobs if self.optimizer == "sgd" else 1)


@dataclass
class AugmentSettings:
    stretch: float = option(0.0, "Most that an utterance is made longer or shorter, as a share")
    trim: float = option(0.0, "Most that is cut off each end of an utterance, as a share")
    warp: float = option(0.0, "Most that fbank's frequency axis is stretched, as a share")
    gain: float = option(0.0, "Most that fbank's level is changed, in dB")
    tilt: float = option(0.0, "Most that fbank's highest and lowest bands are changed, in dB")
    time_mask: float = option(0.0, "Longest part of an utterance that is blanked, as a share")
    frequency_mask: float = option(0.0, "Widest band of features that is blanked, as a share")


@dataclass
class Experiment:
    network: str = option("", "A config or xconfig, in which $feat_dim and $num_units are set")
    units: str = option("characters", "What the model emits", choices=("characters", "words"))
    frame_subsampling_factor: int = option(3, "Input frames for each output frame")
    seed: int = option(0, "Seed of all random choices")
    features: FeatureSettings = option_group(FeatureSettings, prefix="features")
    init: InitSettings = option_group(InitSettings, prefix="init")
    train: TrainSettings = option_group(TrainSettings, prefix="train")
    augment: AugmentSettings = option_group(AugmentSettings, prefix="augment")


_RANGES = {
    "seed": (0, math.inf),
    "frame-subsampling-factor": (1, 100),
    "train.epochs": (1, 100_000),
    "train.minibatch-frames": (1, 1_000_000),
    "train.join-frames": (0, 100_000),
    "train.initial-rate": (1e-12, 1e12),
    "train.final-rate": (1e-12, 1e12),
    "train.warmup": (0, 1),
    "train.momentum": (0, 0.999),
    "train.max-param-change": (0, 1e12),
    "train.average-epochs": (1, math.inf),
    "train.valid-share": (0, 0.5),
    "train.jobs": (1, 1000),
    "train.iteration-minibatches": (1, math.inf),
    "augment.stretch": (0, 0.5),
    "augment.trim": (0, 0.4),
    "augment.warp": (0, 0.5),
    "augment.gain": (0, 100),
    "augment.tilt": (0, 100),
    "augment.time-mask": (0, 1),
    "augment.frequency-mask": (0, 1),
}


def read_experiment(path: str, experiment: Experiment) -> Settings:
    """Fill in and check `experiment`, in which flags may have set some values already."""
    settings = Settings(experiment)
    settings.read(path, FILE_SETTINGS)
    require, features, init = settings.require, experiment.features, experiment.init
    for name, (low, high) in _RANGES.items():
        expected = f"{low:g} to {high:g}" if high < math.inf else f"at least {low:g}"
        require(low <= settings[name] <= high, name, expected)
    for name in FILE_SETTINGS:
        require(not settings[name] or os.path.isfile(settings[name]), name, "a file that exists")
    require(experiment.network or init.model, "network", "an xconfig, unless init.model is set")
    for name in ("init.units", "init.replace-output", "init.freeze"):
        require(init.model or not settings[name], name, "it only along with init.model")
    require(not (init.replace_output and init.units), "init.units", "none for a new output")
    for name in ("augment.warp", "augment.gain", "augment.tilt"):
        require(features.type == "fbank" or not settings[name], name, "0 unless features are fbank")
    if features.type == "existing":
        require(not features.config, "features.config", "none for existing features")
    if experiment.train.optimizer == "adam":
        require(not experiment.train.momentum, "train.momentum", "0 with adam")
    with located(settings.place("train.dropout-schedule")):
        DropoutSchedule(experiment.train.dropout_schedule)
    return settings
