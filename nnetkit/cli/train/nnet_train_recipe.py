from __future__ import annotations

from nnetkit.base.errors import UsageError
from nnetkit.cli.tool import tool
from nnetkit.recipe.acoustic.settings import AcousticExperiment, read_experiment
from nnetkit.recipe.acoustic.task import JobOptions
from nnetkit.recipe.driver import DriverOptions, run_experiment
from nnetkit.recipe.run_folder import RunFolder, plain_path
from nnetkit.recipe.tasks.choice import acoustic_task


@tool(
    usage="<experiment.yaml> <data-dir> <exp-dir>",
    example="nnet-train-recipe --train.epochs=20 conf/digits.yaml data/train exp/digits",
    arguments=3,
    options=[DriverOptions, JobOptions, AcousticExperiment],
)
def main(
    arguments: list[str], options: DriverOptions, jobs: JobOptions, experiment: AcousticExperiment
) -> None:
    """Train a CTC or chain model on a Kaldi data folder, without alignments.

    The folder has wav.scp, text, utt2spk and perhaps segments. The experiment is a YAML file, or a
    stock one such as `chain`, which needs only --lexicon; nnet-conf lists them. The option --a.b is
    the setting b in the section a of that file, and overrides it. nnet-transcribe takes the folder
    that results. The same command resumes a run that was stopped, and gives the same model. With
    more epochs it continues a finished run.
    """
    yaml, data_folder, run_folder = arguments
    if jobs.nj < 0:
        raise UsageError(f"bad value in '--nj={jobs.nj}': it cannot be negative")
    task = acoustic_task(experiment, read_experiment(yaml, experiment), jobs)
    task.read_inputs(plain_path(data_folder))
    run_experiment(task, RunFolder(run_folder), options)
