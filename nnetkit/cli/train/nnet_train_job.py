from __future__ import annotations

import re

from nnetkit.base.errors import UsageError, quoted
from nnetkit.base.threads import ThreadOptions, use_threads
from nnetkit.cli.tool import tool
from nnetkit.recipe.acoustic.settings import stored_experiment
from nnetkit.recipe.acoustic.task import JobOptions
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.tasks.choice import acoustic_task
from nnetkit.runtime.backends import GpuOptions


@tool(
    usage="<exp-dir> <iteration> <job>",
    example="nnet-train-job exp/digits 1 2",
    arguments=3,
    options=[GpuOptions, ThreadOptions],
)
def main(arguments: list[str], gpu: GpuOptions, threads: ThreadOptions) -> None:
    """Run one of the parallel jobs of nnet-train-recipe, which starts them itself."""
    exp, iteration, job = arguments
    for word in (iteration, job):
        if not re.fullmatch(r"[0-9]{1,9}", word):
            raise UsageError(f"expected the number of an iteration or a job, found {quoted(word)}")
    folder = RunFolder(exp)
    experiment, settings = stored_experiment(folder)
    task = acoustic_task(experiment, settings, JobOptions(use_gpu=gpu.use_gpu))
    with use_threads(threads.num_threads):
        task.run_job(folder, int(iteration), int(job))
