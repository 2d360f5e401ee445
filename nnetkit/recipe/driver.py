"""Runs any task: begins or resumes it, takes it from checkpoint to checkpoint, and finishes it.

A folder holds one run. The same settings and data resume it, more epochs continue it, and
anything else is refused until the user asks for a restart.
"""

from __future__ import annotations

import importlib.util
import math
import tempfile
import time
from contextlib import closing
from dataclasses import dataclass
from datetime import timedelta

from nnetkit.base import log
from nnetkit.base.cores import usable_cores
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.base.threads import use_threads
from nnetkit.recipe.checkpoints import Checkpoints
from nnetkit.recipe.curves import draw_curves
from nnetkit.recipe.records import Record
from nnetkit.recipe.run_folder import RunFolder
from nnetkit.recipe.task import Iteration, Task

_EPOCHS = "train.epochs"
_BAR_FORMAT = "{l_bar}{bar}| {remaining} left"
_REMEDY = "give another folder, or discard it with --restart"
_MOST_DEFAULT_THREADS = 16  # a minibatch seldom has work for more


@dataclass
class DriverOptions:
    restart: bool = option(False, "Discard the run that is in the folder, instead of resuming it")
    validate_only: bool = option(
        False, "Check everything, with one minibatch in a temporary folder, and stop"
    )
    num_threads: int = option(
        0,
        f"CPU threads that train; 0 is one for each core, up to {_MOST_DEFAULT_THREADS}. "
        "The result is the same for any number",
    )


def run_experiment(task: Task, folder: RunFolder, options: DriverOptions) -> None:
    with use_threads(options.num_threads or min(usable_cores(), _MOST_DEFAULT_THREADS)):
        _run(task, folder, options)


def _run(task: Task, folder: RunFolder, options: DriverOptions) -> None:
    inputs = task.input_files(folder)
    wanted = {"task": task.name, **task.settings.identity(), **task.data_digests()}
    if options.validate_only:
        if options.restart or not _run_to_resume(task, folder, wanted):
            _rehearse(task, folder, wanted)
        return log.info("the settings, the data and the folder are ready for training")
    with folder.locked():
        stored = None if options.restart else _run_to_resume(task, folder, wanted)
        if stored is None:
            folder.discard_run(task.name, inputs)
            _begin(task, folder, wanted)
        elif stored[_EPOCHS] < wanted[_EPOCHS]:
            _add_epochs(task, folder, stored)
        elif stored["version"] == 1:
            folder.write_settings(stored)
        _train(task, folder)


def _run_to_resume(task: Task, folder: RunFolder, wanted: Record) -> Record | None:
    """The settings of the folder's run, or None if a new run can begin and nothing is lost."""
    stored = folder.read_settings()
    if not stored:
        for path in folder.files_of(task.name, task.input_files(folder)):
            if path.is_file() or any(each.is_file() for each in path.rglob("*")):
                raise NnetkitError(f"{folder} holds another {path.name}; {_REMEDY}")
        return None
    if stored["task"] != task.name:
        raise NnetkitError(f"{folder} holds a run of the task {stored['task']!r:.20}; {_REMEDY}")
    if stored["version"] == 1:
        stored = task.upgrade(folder, stored)
    stored = task.settings.defaults() | stored  # a setting may be younger than the run

    changed = [name for name in wanted if stored.get(name) != wanted[name]]
    has_learned = folder.checkpoints.number > 0
    is_finished = folder.final_model(task.name).exists()
    if not (has_learned or is_finished):
        return stored if folder.checkpoints.exists and not changed else None
    if has_learned and isinstance(stored[_EPOCHS], int) and stored[_EPOCHS] < wanted[_EPOCHS]:
        changed.remove(_EPOCHS)
    if changed:
        raise NnetkitError(f"{folder} holds a run that differs in {', '.join(changed)}; {_REMEDY}")
    return stored


def _begin(task: Task, folder: RunFolder, settings: Record) -> None:
    folder.write_settings(settings)  # first, to mark all that follows as a run's and not the user's
    task.prepare(folder, folder.checkpoints.begin(0))
    folder.checkpoints.commit(0, epoch=0, minibatch=0)


def _add_epochs(task: Task, folder: RunFolder, stored: Record) -> None:
    """The schedules go on from where they would be by now in a run of the new length."""
    final_model = folder.final_model(task.name)
    if final_model.exists():
        kept = final_model.with_stem(f"final.epoch{stored[_EPOCHS]}")
        final_model.replace(kept)
        log.info(f"the model of the first {stored[_EPOCHS]} epochs is kept as {kept}")
    changes = {_EPOCHS: task.settings[_EPOCHS], "epochs-added-at": folder.checkpoints.epoch}
    folder.write_settings(stored | changes)


def _rehearse(task: Task, folder: RunFolder, settings: Record) -> None:
    """Begin the real run in a temporary folder, so that whatever would stop it shows.

    That folder is next to the real one, where jobs on other machines can reach it.
    """
    real = folder.path.absolute()
    nearest = next(path for path in (real, *real.parents) if path.exists())
    with tempfile.TemporaryDirectory(prefix="validate-only-", dir=nearest) as name:
        trial = RunFolder(name)
        _begin(task, trial, settings)
        task.open(trial)
        with closing(task):
            one_minibatch = _next_iteration(task, trial.checkpoints)._replace(stop=1)
            task.learn(one_minibatch, trial.checkpoints.begin(1), lambda done: None)
            task.validate()


def _train(task: Task, folder: RunFolder) -> None:
    final_model, checkpoints = folder.final_model(task.name), folder.checkpoints
    if final_model.exists():
        return log.info(f"{final_model} is finished already; a higher train.epochs continues it")
    if checkpoints.number:
        checkpoints.publish_metrics()
        log.info(f"resuming from {checkpoints.latest}")
    task.open(folder)
    with closing(task):
        _iterate(task, checkpoints)
        if task.draws_curves:
            _draw_curves(folder)
        task.export(final_model)
    log.info(f"wrote {final_model}")


def _draw_curves(folder: RunFolder) -> None:
    if importlib.util.find_spec("matplotlib"):
        draw_curves({"": folder.checkpoints.metrics}, folder / "curves.png")
    else:
        log.info("for learning curves, pip install 'nnetkit[plot]' and run nnet-plot-metrics")


def _iterate(task: Task, checkpoints: Checkpoints) -> None:
    epochs = task.settings[_EPOCHS]
    first_share = checkpoints.metrics[-1]["epoch"] / epochs if checkpoints.metrics else 0
    run_started = time.monotonic()
    with log.progress_bar(total=1, initial=first_share, bar_format=_BAR_FORMAT) as bar:
        while checkpoints.epoch < epochs:
            started = time.monotonic()
            iteration = _next_iteration(task, checkpoints)
            metrics: Record = {
                "iteration": iteration.number,
                "epoch": round(iteration.epochs_done, 3),
            }
            checkpoint = checkpoints.begin(iteration.number)
            metrics |= task.learn(iteration, checkpoint, lambda share: bar.update(share - bar.n))
            if iteration.ends_epoch:
                metrics |= task.validate()
                next_epoch, next_minibatch = iteration.epoch + 1, 0
            else:
                next_epoch, next_minibatch = iteration.epoch, iteration.stop
            metrics["seconds"] = round(time.monotonic() - started, 3)
            checkpoints.commit(iteration.number, next_epoch, next_minibatch, metrics)

            message = f"epoch {metrics['epoch']:g} of {epochs}: {task.describe(metrics)}"
            if first_share < (share := iteration.epochs_done / epochs) < 1:
                seconds = (time.monotonic() - run_started) * (1 - share) / (share - first_share)
                message += f"; {timedelta(seconds=round(seconds))} left"
            log.info(message)


def _next_iteration(task: Task, checkpoints: Checkpoints) -> Iteration:
    """What is left of the epoch is cut into iterations of about the same length."""
    epoch, start = checkpoints.epoch, checkpoints.minibatch
    length = task.epoch_length(epoch)
    iterations_left = math.ceil((length - start) / task.iteration_limit())
    stop = start + math.ceil((length - start) / iterations_left)
    return Iteration(checkpoints.number + 1, epoch, start, stop, length)
