from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from nnetkit.base import log
from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.recipe.records import exclusive
from nnetkit.runtime.backends import GpuOptions
from nnetkit.seq2seq.models.corpus import read_corpus
from nnetkit.seq2seq.models.settings import Experiment, read_experiment
from nnetkit.seq2seq.models.training import Run


@dataclass
class Options(GpuOptions):
    valid_source: str = option("", "Held-out source, whose perplexity is logged after each epoch")
    valid_target: str = option("", "Its target")
    write_programs: str = option("", "A folder for each stage's computation, which nnet-show lists")


@tool(
    usage="<experiment.yaml> <source> <target> <exp-dir>",
    example="nnet-seq-train --train.epochs=5 conf/translate.yaml train.de train.en exp/de-en",
    arguments=4,
    options=[Options, Experiment],
)
def main(arguments: list[str], options: Options, experiment: Experiment) -> None:
    """Train an attention model for nnet-translate, and write <exp-dir>/final.model.

    The source and the target have a sentence on each line. With model.network the source is a
    table of features, and each line of the target starts with a key. The option --a.b is the
    setting b in the section a of the YAML file, and overrides it.
    The same command resumes a run that was stopped, and gives the same model.
    """
    yaml, source, target, folder = arguments
    if bool(options.valid_source) != bool(options.valid_target):
        raise UsageError("--valid-source and --valid-target go together")
    backend = options.backend_name()
    features = bool(read_experiment(yaml, experiment).model.network)
    corpus, held_out = read_corpus(source, target, features), None
    if options.valid_source:
        held_out = read_corpus(options.valid_source, options.valid_target, features)
    with exclusive(Path(folder)):
        run = Run(experiment, corpus, held_out, Path(folder), backend)
        run.train()
    if options.write_programs:
        run.trainer.sessions[0].write_programs(options.write_programs)
    log.info(f"wrote {Path(folder) / 'final.model'}")
