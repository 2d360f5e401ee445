"""Picks the class that trains an acoustic model, by the experiment's `task`."""

from __future__ import annotations

from nnetkit.recipe.acoustic.settings import AcousticExperiment
from nnetkit.recipe.acoustic.task import AcousticTask, JobOptions
from nnetkit.recipe.settings_file import SettingsFile
from nnetkit.recipe.tasks.chain.task import ChainTask
from nnetkit.recipe.tasks.ctc import CtcTask


def acoustic_task(
    experiment: AcousticExperiment, settings: SettingsFile, options: JobOptions
) -> AcousticTask:
    task_class = ChainTask if experiment.task == "chain" else CtcTask
    return task_class(experiment, settings, options)
