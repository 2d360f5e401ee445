"""What the YAML file of an acoustic model's experiment can say."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from nnetkit.base.errors import NnetkitError, located
from nnetkit.base.options import option, option_group
from nnetkit.recipe.augment import AugmentSettings
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.settings_file import SettingsFile
from nnetkit.train.schedules import DropoutSchedule, decayed_rate

_PATH_SETTINGS = (
    *("network", "lexicon", "lm"),
    *("features.config", "features.ivectors", "init.model", "init.units"),
)
_FIXED_BY_MODEL = ("network", "frame-subsampling-factor", "features.type", "features.config")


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
class ChainSettings:
    min_biphone_count: int = option(100, "A biphone that is rarer shares the pdfs of its phone")
    phone_lm_text: str = option(
        "transcripts",
        "What the denominator learns from; word-loop is their words, drawn at random",
        choices=("transcripts", "word-loop"),
    )
    phone_lm_order: int = option(4, "The longest n-grams of phones in the denominator")
    phone_lm_states: int = option(1000, "Histories of more than one phone that it keeps")
    xent_regularize: float = option(0.1, "Weight of cross-entropy, if the network has output-xent")
    leaky_hmm_coefficient: float = option(0.1, "Chance of a jump between denominator states")
    l2_regularize: float = option(5e-5, "Weight of a penalty on the squares of the outputs")
    skip_missing_words: bool = option(False, "Leave out words of lm that the lexicon lacks")
    sil_prob: float = option(0.5, "In the graph, the probability of a pause after each word")
    acoustic_scale: float = option(1.0, "In decoding, the network's weight against the graph")


@dataclass
class AcousticTraining:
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
        """The rate once that fraction of the run is done."""
        rate = decayed_rate(self.initial_rate, self.final_rate, fraction)
        rise = min(1.0, fraction / self.warmup) if self.warmup else 1.0
        # Averaging divides each job's step by their number, which sgd makes up for, as in Kaldi.
        return rate * rise * (self.jobs if self.optimizer == "sgd" else 1)


@dataclass
class AcousticExperiment:
    task: str = option("ctc", "The objective; a lexicon makes it chain", choices=("ctc", "chain"))
    network: str = option("", "A config or xconfig, in which $feat_dim and $num_units are set")
    units: str = option("characters", "What CTC emits", choices=("characters", "words"))
    lexicon: str = option("", "For chain: a word and its phones on each line")
    lm: str = option("", "For chain's graph: an ARPA file or sentences; else the transcripts")
    frame_subsampling_factor: int = option(3, "Input frames for each output frame")
    seed: int = option(0, "Seed of all random choices")
    features: FeatureSettings = option_group(FeatureSettings, prefix="features")
    init: InitSettings = option_group(InitSettings, prefix="init")
    chain: ChainSettings = option_group(ChainSettings, prefix="chain")
    train: AcousticTraining = option_group(AcousticTraining, prefix="train")
    augment: AugmentSettings = option_group(AugmentSettings, prefix="augment")

    @property
    def computes_features(self) -> bool:
        return self.features.type != "existing"

    @property
    def keeps_outputs(self) -> bool:
        """Whether the run goes on with the output layer of `init.model`."""
        return bool(self.init.model) and not (self.init.replace_output or self.network)


_RANGES = {
    "seed": (0, math.inf),
    "frame-subsampling-factor": (1, 100),
    "chain.min-biphone-count": (1, math.inf),
    "chain.phone-lm-order": (2, 10),
    "chain.phone-lm-states": (0, 1_000_000),
    "chain.xent-regularize": (0, 100),
    "chain.leaky-hmm-coefficient": (0, 0.999),
    "chain.l2-regularize": (0, 100),
    "chain.sil-prob": (0, 0.999),
    "chain.acoustic-scale": (0.001, 1000),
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


def read_experiment(path: str, experiment: AcousticExperiment) -> SettingsFile:
    """Fill in and check `experiment`, in which flags may have set some values already."""
    settings = SettingsFile(experiment, _PATH_SETTINGS)
    settings.read(path, not_from_stock=_FIXED_BY_MODEL if experiment.init.model else ())
    if experiment.init.model:
        _inherit(settings, folder_of_model(experiment.init.model))
    if experiment.lexicon:
        settings.set_default("task", "chain")
    settings.require_ranges(_RANGES)
    _check_fit_for_task(experiment, settings)
    require, features, init = settings.require, experiment.features, experiment.init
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


def _check_fit_for_task(experiment: AcousticExperiment, settings: SettingsFile) -> None:
    if experiment.task == "chain":
        settings.require(experiment.lexicon, "lexicon", "a file of words and their phones")
        settings.require(not experiment.init.units, "init.units", "none for the task chain")
        return
    for name, default in settings.defaults().items():
        if name in ("lexicon", "lm") or name.startswith("chain."):
            settings.require(settings[name] == default, name, "it only for the task chain")


def folder_of_model(model: str) -> Path:
    """In Vosk's layout the model lies a level deeper, in am/."""
    parent = Path(model).parent
    return parent.parent if parent.name == "am" and model.endswith(".mdl") else parent


def _inherit(settings: SettingsFile, model_folder: Path) -> None:
    """A model of ours is fine-tuned with its own features and lexicon, unless the user says not."""
    if not (model_folder / "utterances.jsonl").exists():
        return
    earlier = RunFolder(model_folder).read_settings()
    for name in ("frame-subsampling-factor", "features.type"):
        if name in earlier and earlier[name] != "existing":
            settings.set_default(name, earlier[name])
    config = model_folder / f"{settings['features.type']}.conf"
    if earlier.get("features.config") and config.exists():
        settings.set_default("features.config", config)
    if earlier.get("task") == "chain":
        settings.set_default("task", "chain")
    if settings["task"] == "chain" and (model_folder / "lexicon.txt").is_file():
        settings.set_default("lexicon", model_folder / "lexicon.txt")


def stored_experiment(folder: RunFolder) -> tuple[AcousticExperiment, SettingsFile]:
    """That of a run which has begun. The settings that name files hold digests instead."""
    experiment, stored = AcousticExperiment(), folder.read_settings()
    if not stored:
        raise NnetkitError(f"{folder / 'settings.json'} is missing, so no run has begun there")
    settings = SettingsFile(experiment)
    with located(str(folder / "settings.json")):
        for name, default in settings.defaults().items():
            settings.set_default(name, stored.get(name, default))
    return experiment, settings
