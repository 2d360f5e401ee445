from __future__ import annotations

import re
from contextlib import closing
from pathlib import Path

from nnetkit.base.errors import UsageError, quoted
from nnetkit.cli.tool import tool
from nnetkit.recipe.learner import Run
from nnetkit.recipe.training import run_job
from nnetkit.runtime.backends import GpuOptions
from nnetkit.train.runner import RunOptions


@tool(
    usage="<exp-dir> <iteration> <job>",
    example="nnet-train-job exp/digits 1 2",
    arguments=3,
    options=[GpuOptions],
)
def main(arguments: list[str], gpu: GpuOptions) -> None:
    """Run one of the parallel jobs of nnet-train-recipe, which starts them itself."""
    exp, iteration, job = arguments
    for word in (iteration, job):
        if not re.fullmatch(r"[0-9]{1,9}", word):
            raise UsageError(f"expected the number of an iteration or a job, found {quoted(word)}")
    with closing(Run(Path(exp), RunOptions(gpu.use_gpu))) as run:
        run_job(run, int(iteration), int(job))
