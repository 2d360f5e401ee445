"""Takes a prepared run from its latest checkpoint to the final model."""

from __future__ import annotations

import copy
import importlib.util
import math
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.jobs.launch import launch
from nnetkit.nnet.network import Nnet
from nnetkit.recipe.curves import draw_curves
from nnetkit.recipe.learner import MODEL, Iteration, Learner, Run, read_nnet, write_nnet
from nnetkit.recipe.progress import Progress
from nnetkit.recipe.records import Record, read_record, write_records
from nnetkit.recipe.starting_model import freeze, thaw
from nnetkit.recipe.validation import Validator
from nnetkit.train.combining import add_to_average
from nnetkit.train.evaluation import recompute_stats
from nnetkit.train.objectives.ctc import CtcObjective
from nnetkit.train.objectives.objective import Score
from nnetkit.train.runner import Runner
from nnetkit.train.schedules import DropoutSchedule

_EPOCH_AVERAGE, _PREVIOUS = "average.raw", "previous.raw"
_STATISTICS_MINIBATCHES = 50
_DIVERGED_LOSS = 20  # times that of guessing


def train(run: Run, cmd: str) -> None:
    if (run.exp / "final.raw").exists():
        return log.info(f"{run.exp / 'final.raw'} is finished already; --restart trains it again")
    if run.checkpoints.latest is None:
        nnet = copy.deepcopy(run.first_nnet)
        freeze(nnet, run.experiment.init.freeze)
        write_nnet(nnet, run.checkpoints.begin(0) / MODEL)
        run.checkpoints.commit(0, {"epoch": 0, "minibatch": 0})
    else:
        run.checkpoints.publish_metrics()
        log.info(f"resuming from {run.latest}")
    done = run.checkpoints.metrics[-1]["epoch"] if run.checkpoints.metrics else 0
    progress = Progress(done / run.experiment.train.epochs)
    try:
        _iterate(run, cmd, progress)
    finally:
        progress.erase()
    _finish(run)


def _iterate(run: Run, cmd: str, progress: Progress) -> None:
    settings = run.experiment.train
    learner = Learner(run, 1) if settings.jobs == 1 else None
    nnet = learner.nnet if learner else read_nnet(run.latest / MODEL)
    validator = Validator(run, nnet)
    while iteration := run.next_iteration():
        started, folder = time.monotonic(), run.checkpoints.begin(run.number + 1)
        if learner:
            results = [learner.learn(iteration, progress.advance)]
            learner.save(folder, MODEL)
        else:
            results = _learn_in_parallel(run, cmd, folder, nnet)
            progress.advance(iteration.epochs_done / settings.epochs)
        metrics = _training_metrics(run, iteration, results)
        if iteration.ends_epoch:
            metrics |= validator.metrics()
        _carry_average(run, iteration, folder)
        shutil.copyfile(run.latest / MODEL, folder / _PREVIOUS)
        metrics["seconds"] = round(time.monotonic() - started, 3)
        run.checkpoints.commit(run.number + 1, iteration.next_position, metrics)
        progress.report(f"epoch {metrics['epoch']:g} of {settings.epochs}: {_summary(metrics)}")


def run_job(run: Run, iteration_number: int, job: int) -> None:
    """What each of the parallel jobs does. Running it twice gives the same files."""
    iteration, jobs = run.next_iteration(), run.experiment.train.jobs
    if not iteration or iteration_number != run.number + 1 or not 1 <= job <= jobs:
        raise NnetkitError(
            f"{run.exp} is not waiting for job {job} of iteration {iteration_number}"
        )
    folder, learner = run.checkpoints.folder(iteration_number), Learner(run, job)
    result = learner.learn(iteration, lambda done: None)
    learner.save(folder, f"job{job}.raw")
    write_records(folder / f"job{job}.json", [result])


def _learn_in_parallel(run: Run, cmd: str, folder: Path, nnet: Nnet) -> list[Record]:
    """Makes `nnet` the average of the jobs that have learned something."""
    number, jobs = run.number + 1, range(1, run.experiment.train.jobs + 1)
    words = [
        "nnet-train-job",
        f"--use-gpu={run.running.use_gpu}",
        "--",
        os.fspath(run.exp),
        str(number),
    ]
    launch(cmd, len(jobs), lambda job: (run.exp / f"log/train.{number}.{job}.log", [*words, job]))
    results = [read_record(folder / f"job{job}.json") for job in jobs]
    for name in (name for result in results for name in result["skipped"]):
        log.warn(f"skipped minibatch {name[:200]}: it had NaN or infinity")
    models = [folder / f"job{job}.raw" for job, result in zip(jobs, results) if result["weight"]]
    for count, path in enumerate(models, 1):
        add_to_average(nnet, read_nnet(path), count)
    write_nnet(nnet, folder / MODEL)
    return results


def _training_metrics(run: Run, iteration: Iteration, results: Sequence[Record]) -> Record:
    """Stops the run if it has diverged."""
    settings = run.experiment.train
    total, weight = (sum(each[name] for each in results) for name in ("total", "weight"))
    skipped = [name for each in results for name in each["skipped"]]
    for reason in filter(None, (each["diverged"] for each in results)):
        raise _diverged(run, iteration.epoch + 1, reason)
    if len(skipped) == iteration.epoch_length:
        raise _diverged(run, iteration.epoch + 1, "every minibatch had NaN or infinity")
    _check_loss(run, iteration.epoch + 1, Score(total, weight))
    return {
        "iteration": run.number + 1,
        "epoch": round(iteration.epochs_done, 3),
        "learning_rate": settings.learning_rate(iteration.epochs_done / settings.epochs),
        "train_loss": -total / weight if weight else None,
        "output_frames": int(weight),
        "skipped": skipped,
    }


def _check_loss(run: Run, epoch: int, score: Score) -> None:
    if -score.mean > _DIVERGED_LOSS * math.log(len(run.units)):
        raise _diverged(run, epoch, f"the loss per frame rose to {-score.mean:.3g}")


def _diverged(run: Run, epoch: int, reason: str) -> NnetkitError:
    """The latest model may be the one that broke, but a good iteration began with the previous."""
    nnet = read_nnet(run.latest / (_PREVIOUS if run.number else MODEL))
    thaw(nnet, run.experiment.init.freeze, run.first_nnet)
    write_nnet(nnet, kept := run.exp / "last_good.raw")
    return NnetkitError(
        f"training diverged in epoch {epoch}: {reason}; the last good model is {kept}; "
        "check the features, or lower train.initial-rate or train.max-param-change"
    )


def _carry_average(run: Run, iteration: Iteration, folder: Path) -> None:
    """The average of the last epochs' models is part of the checkpoint."""
    settings, earlier = run.experiment.train, run.latest / _EPOCH_AVERAGE
    count = iteration.epoch + 1 - max(0, settings.epochs - settings.average_epochs)
    if iteration.ends_epoch and count > 1:
        average = read_nnet(earlier)
        add_to_average(average, read_nnet(folder / MODEL), count)
        write_nnet(average, folder / _EPOCH_AVERAGE)
    elif iteration.ends_epoch and count == 1:
        shutil.copyfile(folder / MODEL, folder / _EPOCH_AVERAGE)
    elif count > 1:
        shutil.copyfile(earlier, folder / _EPOCH_AVERAGE)


def _finish(run: Run) -> None:
    nnet, settings = read_nnet(run.latest / _EPOCH_AVERAGE), run.experiment.train
    DropoutSchedule(settings.dropout_schedule).apply(nnet, 1.0)
    batches = run.minibatches.of_epoch(settings.epochs)[:_STATISTICS_MINIBATCHES]
    loaded = map(run.minibatches.load, batches)
    totals = recompute_stats(Runner(nnet, run.own_running), CtcObjective(nnet), loaded)
    if not totals.scores:
        raise _diverged(run, settings.epochs, "the final model gives NaN or infinity")
    _check_loss(run, settings.epochs, totals.scores["output"])
    scores = _summary(Validator(run, nnet).metrics())
    thaw(nnet, run.experiment.init.freeze, run.first_nnet)
    if importlib.util.find_spec("matplotlib"):
        draw_curves({"": run.checkpoints.metrics}, run.exp / "curves.png")
    else:
        log.info("for learning curves, pip install 'nnetkit[plot]' and run nnet-plot-metrics")
    write_nnet(nnet, run.exp / "final.raw")
    log.info(f"wrote {run.exp / 'final.raw'}{scores and ': '}{scores}")


def _summary(metrics: Record) -> str:
    forms = {
        "train_loss": "loss {:.4f}",
        "valid_loss": "validation loss {:.4f}",
        "valid_wer": "validation WER {:.2f}%",
    }
    parts = [form.format(metrics[n]) for n, form in forms.items() if metrics.get(n) is not None]
    if skipped := metrics.get("skipped"):
        parts.append(f"{len(skipped)} minibatches skipped")
    return ", ".join(parts)
