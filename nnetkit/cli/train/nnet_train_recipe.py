from __future__ import annotations

from contextlib import closing
from pathlib import Path

from nnetkit.base import log
from nnetkit.base.errors import UsageError
from nnetkit.cli.tool import tool
from nnetkit.recipe.experiment import Experiment, read_experiment
from nnetkit.recipe.learner import Run
from nnetkit.recipe.preparation import Inputs, RecipeOptions, prepare
from nnetkit.recipe.records import exclusive
from nnetkit.recipe.training import train
from nnetkit.runtime.backends import GpuOptions
from nnetkit.train.runner import RunOptions


@tool(
    usage="<experiment.yaml> <data-dir> <exp-dir>",
    example="nnet-train-recipe --train.epochs=20 conf/digits.yaml data/train exp/digits",
    arguments=3,
    options=[RecipeOptions, GpuOptions, Experiment],
)
def main(
    arguments: list[str], options: RecipeOptions, gpu: GpuOptions, experiment: Experiment
) -> None:
    """Train a CTC model on a Kaldi data folder, without alignments.

    The folder has wav.scp, text, utt2spk and perhaps segments. The option --a.b is the setting b
    in the section a of the YAML file, and overrides it. The result is final.raw and units.txt.
    The same command resumes a run that was stopped, and gives the same model.
    """
    if options.nj < 0:
        raise UsageError(f"bad value in '--nj={options.nj}': it cannot be negative")
    settings, exp = read_experiment(arguments[0], experiment), Path(arguments[2])
    inputs = Inputs(experiment, settings, Path(arguments[1]))
    parameters = sum(each.num_parameters for each in inputs.nnet.components)
    log.info(f"{len(inputs.labels)} utterances, {len(inputs.units)} units, {parameters} parameters")
    if options.validate_only:
        return
    running = RunOptions(gpu.use_gpu)
    if experiment.train.jobs == 1:
        running.backend_name()  # a missing GPU shows before the features are made
    with exclusive(exp):
        prepare(inputs, exp, options)
        with closing(Run(exp, running)) as run:
            train(run, options.cmd)
