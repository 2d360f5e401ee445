"""Checks a run's inputs, and makes all that training then reads from the run's folder."""

from __future__ import annotations

import hashlib
import os
import shutil
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from nnetkit.base.errors import NnetkitError, located
from nnetkit.base.options import FlagSet, option
from nnetkit.features.spectral import Fbank, FbankOptions, Mfcc, MfccOptions
from nnetkit.io.conf_file import ConfFile
from nnetkit.io.holders import MATRIX
from nnetkit.io.scripts import ValueLoader
from nnetkit.io.text import encode_text, read_lines
from nnetkit.jobs.arrays import usable_cores
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import Model
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.corpus import compute_features, labels_of, write_corpus
from nnetkit.recipe.data_folder import DataFolder, KeyedFile, read_data_folder
from nnetkit.recipe.experiment import FILE_SETTINGS, Experiment, FeatureSettings
from nnetkit.recipe.records import Record, read_versioned, write_text, write_versioned
from nnetkit.recipe.settings import Settings
from nnetkit.recipe.starting_model import starting_network, starting_units
from nnetkit.train.schedules import DropoutSchedule

_RESULTS = ("settings.json", "final.raw", "last_good.raw", "metrics.jsonl", "curves.png")


@dataclass
class RecipeOptions:
    cmd: str = option("nnet-jobs", "Runs the feature jobs and the parallel training jobs")
    nj: int = option(0, "Jobs that compute features; 0 is one for each core")
    restart: bool = option(False, "Discard the run that is in the folder, instead of resuming it")
    validate_only: bool = option(False, "Check the settings, the data and the network, and stop")


@dataclass
class _ToolOptions:
    """Those of the feature tools that may be in a config and leave the dimension alone."""

    channel: int = option(-1, "")
    min_duration: float = option(0.0, "")
    subtract_mean: bool = option(False, "")
    vtln_warp: float = option(1.0, "")


class Inputs:
    """Making one checks everything that can be checked without computing features."""

    def __init__(self, experiment: Experiment, settings: Settings, data_folder: Path) -> None:
        self.experiment, self.settings = experiment, settings
        features = experiment.features
        self.data = data = read_data_folder(data_folder, features.type != "existing")
        self.feat_dim = _feature_dim(features, data)
        self.units = starting_units(experiment, data, settings)
        self.labels = labels_of(data, self.units)
        self.nnet = starting_network(experiment, settings, self.feat_dim, len(self.units))
        self.ivectors = _ivectors(self.nnet, data, settings)
        DropoutSchedule(experiment.train.dropout_schedule).warn_if_unused(self.nnet)

    def identity(self) -> Record:
        """What a run that resumes must agree in. Files count by their contents."""
        values, data = self.settings.values(), self.data
        for name in FILE_SETTINGS:
            values[name] = values[name] and _digest(Path(values[name]).read_bytes())
        tables = [each.subset(sorted(each.lines)) for each in vars(data).values() if each]
        for key in sorted(data.sources.lines):
            with suppress(OSError, ValueError):
                tables.append(str(os.path.getsize(data.sources.lines[key].location)))
        return {**values, "data": _digest(encode_text("\n".join(tables)))}


def _digest(contents: bytes) -> str:
    return "sha256:" + hashlib.sha256(contents).hexdigest()[:20]


def _feature_dim(features: FeatureSettings, data: DataFolder) -> int:
    if features.type == "existing":
        with closing(ValueLoader(MATRIX, str(data.sources.path), True)) as loader:
            dims = (loader.load(line).shape[1] for line in data.sources.lines.values())
            return int(next(filter(None, dims), 0))
    options = FbankOptions() if features.type == "fbank" else MfccOptions()
    lines = read_lines(features.config) if features.config else []
    ConfFile.parse(lines, features.config).fill(options, _ToolOptions())
    with located(features.config):
        return (Fbank(options) if isinstance(options, FbankOptions) else Mfcc(options)).dim


def _ivectors(nnet: Nnet, data: DataFolder, settings: Settings) -> KeyedFile | None:
    path, needed = settings["features.ivectors"], nnet.find_node("ivector") is not None
    expected = "the scp of ivector-extract-online2" if needed else "none"
    reason = f"since the network takes {'' if needed else 'no '}i-vectors"
    settings.require(bool(path) == needed, "features.ivectors", f"{expected}, {reason}")
    if not path:
        return None
    ivectors = KeyedFile(Path(path), "utterance archive:offset")
    data.text.require_keys_in(ivectors)
    return ivectors


def prepare(inputs: Inputs, exp: Path, options: RecipeOptions) -> None:
    """Does nothing if the folder holds a run with the same inputs, which will then resume."""
    experiment, data, identity = inputs.experiment, inputs.data, inputs.identity()
    stored = exp / "settings.json"
    if stored.exists() and not options.restart:
        earlier = read_versioned(stored)
        if changed := [name for name in identity if earlier.get(name) != identity[name]]:
            raise NnetkitError(
                f"{exp} holds a run that differs in {', '.join(changed)}; give another folder, "
                "or discard that run with --restart"
            )
        return
    model = experiment.init.model
    if model and Path(model).resolve().is_relative_to(exp.resolve()):
        raise NnetkitError(f"training in {exp} could overwrite {model}; give another folder")
    if not options.restart and (exp / "final.raw").exists():
        raise NnetkitError(f"{exp} holds another final.raw; give another folder, or --restart")
    if options.restart:
        for name in _RESULTS:
            (exp / name).unlink(missing_ok=True)
        shutil.rmtree(exp / "checkpoints", ignore_errors=True)
    features = data.sources.lines
    if experiment.features.type != "existing":
        jobs = options.nj or usable_cores()
        features = compute_features(data, experiment, exp, options.cmd, jobs)
        lines = read_lines(experiment.features.config) if experiment.features.config else []
        write_text(exp / f"{experiment.features.type}.conf", "".join(f"{x}\n" for x in lines))
    corpus = exp / "utterances.jsonl"
    write_corpus(
        corpus, data, inputs.labels, features, inputs.ivectors, experiment, inputs.feat_dim
    )
    write_text(exp / "units.txt", inputs.units.text())
    write_text(exp / "frame_subsampling_factor", f"{experiment.frame_subsampling_factor}\n")
    save_model(Model(inputs.nnet), os.fspath(exp / "0.raw"), True)
    write_versioned(stored, identity)


def stored_experiment(exp: Path) -> Experiment:
    """The settings of a prepared run. Those that name files hold digests instead."""
    experiment, values = Experiment(), read_versioned(exp / "settings.json")
    flags = FlagSet(experiment)
    with located(str(exp / "settings.json")):
        for name in flags.flags:
            flags.set(f"--{name}={values.get(name)}")
    return experiment
