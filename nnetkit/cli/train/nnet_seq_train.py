from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.recipe.driver import DriverOptions, run_experiment
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.tasks.translation.corpus import read_corpus
from nnetkit.recipe.tasks.translation.settings import TranslationExperiment, read_experiment
from nnetkit.recipe.tasks.translation.task import TranslationTask
from nnetkit.runtime.backends import GpuOptions


@dataclass
class Options(DriverOptions, GpuOptions):
    valid_source: str = option("", "Held-out source, whose perplexity is logged after each epoch")
    valid_target: str = option("", "Its target")
    write_programs: str = option("", "A folder for the model's computations, which nnet-show lists")


@tool(
    usage="<experiment.yaml> <source> <target> <exp-dir>",
    example="nnet-seq-train --train.epochs=5 conf/translate.yaml train.de train.en exp/de-en",
    arguments=4,
    options=[Options, TranslationExperiment],
)
def main(arguments: list[str], options: Options, experiment: TranslationExperiment) -> None:
    """Train an attention model for nnet-translate, and write <exp-dir>/final.model.

    The source and the target have a sentence on each line. With model.network the source is a
    table of features, and each line of the target starts with a key. The option --a.b is the
    setting b in the section a of the YAML file, and overrides it.
    The same command resumes a run that was stopped, and gives the same model. With more epochs
    it continues a finished run.
    """
    yaml, source, target, run_folder = arguments
    if bool(options.valid_source) != bool(options.valid_target):
        raise UsageError("--valid-source and --valid-target go together")
    backend = options.backend_name()
    settings = read_experiment(yaml, experiment)
    has_features = bool(experiment.model.network)
    corpus, held_out = read_corpus(source, target, has_features), None
    if options.valid_source:
        held_out = read_corpus(options.valid_source, options.valid_target, has_features)
    task = TranslationTask(experiment, settings, corpus, held_out, backend, options.write_programs)
    run_experiment(task, RunFolder(run_folder), options)
