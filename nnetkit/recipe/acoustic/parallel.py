"""Parallel training as in Kaldi: jobs train copies of the model, and the copies are averaged.

The driver's process and the jobs talk through files in the checkpoint that is being made.
"""

from __future__ import annotations

import os
from pathlib import Path

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.base.threads import current_threads
from nnetkit.jobs.launch import launch, threads_of_a_job
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.acoustic.learner import MODEL, JobResult, Learner, read_nnet, write_nnet
from nnetkit.recipe.acoustic.minibatches import Minibatches
from nnetkit.recipe.records import read_record, write_records
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.task import Iteration
from nnetkit.train.combining import add_to_average

_REQUEST = "iteration.json"


def learn_in_parallel(
    nnet: Nnet, iteration: Iteration, folder: RunFolder, cmd: str, jobs: int, use_gpu: str
) -> list[JobResult]:
    """Run nnet-train-job through `cmd`, and make `nnet` the average of the jobs' models."""
    checkpoint = folder.checkpoints.folder(iteration.number)
    write_records(checkpoint / _REQUEST, [iteration._asdict()])
    own = current_threads()
    threads = threads_of_a_job(cmd, jobs, own.count if own else 1)

    def log_and_command(job: str) -> tuple[Path, list[str]]:
        arguments = [os.fspath(folder.path), str(iteration.number), job]
        command = ["nnet-train-job", f"--use-gpu={use_gpu}", f"--num-threads={threads}"]
        return folder / f"log/train.{iteration.number}.{job}.log", [*command, "--", *arguments]

    launch(cmd, jobs, log_and_command)
    results, averaged = [], 0
    for job in range(1, jobs + 1):
        result = JobResult(**read_record(checkpoint / f"job{job}.json"))
        results.append(result)
        for name in result.skipped:
            log.warn(f"skipped minibatch {name[:200]}: it had NaN or infinity")
        if result.weight:  # a job may have had no minibatch, or have skipped all of them
            averaged += 1
            add_to_average(nnet, read_nnet(checkpoint / f"job{job}.raw"), averaged)
    write_nnet(nnet, checkpoint / MODEL)
    return results


def requested_iteration(folder: RunFolder, number: int, job: int, jobs: int) -> Iteration:
    request = folder.checkpoints.folder(number) / _REQUEST
    if number != folder.checkpoints.number + 1 or not request.exists() or not 1 <= job <= jobs:
        raise NnetkitError(f"{folder} is not waiting for job {job} of iteration {number}")
    try:
        return Iteration(**read_record(request))
    except TypeError:
        raise NnetkitError(f"{request} is damaged; run nnet-train-recipe again") from None


def run_job(
    learner: Learner, job: int, iteration: Iteration, minibatches: Minibatches, checkpoint: Path
) -> None:
    """Running a job twice gives the same files."""
    result = learner.learn(iteration, minibatches, lambda done: None)
    learner.save(checkpoint, f"job{job}.raw")
    write_records(checkpoint / f"job{job}.json", [result._asdict()])
