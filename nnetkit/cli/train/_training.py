"""What nnet-train and nnet-chain-train share."""

from __future__ import annotations

import os
from dataclasses import dataclass

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError, located
from nnetkit.base.options import ignored_option, option
from nnetkit.base.threads import ThreadOptions, use_threads
from nnetkit.io.files import input_name, is_command
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.tables import TableReader
from nnetkit.io.tokens import read_object, write_object
from nnetkit.nnet.loading import save_model
from nnetkit.nnet.model_file import StoredModel
from nnetkit.train.egs.example import Example
from nnetkit.train.evaluation import Totals
from nnetkit.train.objectives.objective import Objective
from nnetkit.train.runner import Runner
from nnetkit.train.schedules import DropoutSchedule
from nnetkit.train.trainer import Trainer, TrainOptions
from nnetkit.train.updates.state import load_state, save_state
from nnetkit.train.updates.updaters import WHOLE_MODEL


@dataclass
class TrainToolOptions(ThreadOptions):
    binary: bool = option(True, "Write the model in binary")
    print_interval: int = option(100, "Log the objective once in this many minibatches")
    learning_rate: float = option(-1.0, "If not negative, set the components' learning rates")
    dropout_schedule: str = option(
        "", "Dropout proportions over the whole run, as 0,0@0.2,0.5@0.5,0 or 'lstm*=0,0.3,0'"
    )
    data_fraction: float = option(0.0, "Where this job lies in --dropout-schedule, from 0 to 1")
    read_state: str = option("", "Go on from this side file, which belongs to the input model")
    write_state: str = option("", "Write the state of the optimizer to this side file")
    read_cache: str = option("", "Take compiled computations from this file, if it exists")
    write_cache: str = option("", "Write the compiled computations to this file")
    binary_write_cache: bool = option(True, "Write that file in binary")
    cuda_cache_memory: bool = ignored_option(True, "it is for Kaldi's allocator")
    cuda_memory_proportion: float = ignored_option(0.5, "GPU memory is taken as it is needed")


def _read_cache(runner: Runner, rxfilename: str) -> None:
    from nnetkit.computation.checker import check_computation
    from nnetkit.computation.formats.kaldi_cache import read_cache

    if rxfilename != "-" and not is_command(rxfilename) and not os.path.exists(rxfilename):
        return log.warn(f"there is no cache {input_name(rxfilename)} yet")
    with read_object(rxfilename) as reader:
        options, entries = read_cache(reader)
    if options != runner.options.optimization:
        return log.warn(f"ignoring {reader.source}: it was made with other --optimization options")
    try:
        for _, computation in entries:
            check_computation(runner.nnet, computation)
    except NnetkitError as error:
        return log.warn(f"ignoring {reader.source}, which is not for this model: {error}")
    runner.ready_made = {request.key(): computation for request, computation in entries}
    log.info(f"Read {len(entries)} computations from {reader.source}")


def _write_cache(runner: Runner, wxfilename: str, binary: bool) -> None:
    from nnetkit.computation.formats.kaldi_cache import Cache, write_cache

    loaded = runner.plans.entries()
    entries = [(each.request, each.computation) for each in loaded if each.computation]
    with write_object(wxfilename, binary) as writer:
        write_cache(writer, Cache(runner.options.optimization, entries))


def _report(trainer: Trainer, updates: int) -> None:
    """Kaldi's scripts parse these lines."""
    for name, score in sorted(trainer.totals.scores.items()):
        log.info(
            f"Overall average objective function for '{name}' is {score} "
            f"over {score.weight:g} frames."
        )
        log.info(f"[this line is to be parsed by a script:] log-prob-per-frame={score.mean:g}")
    for name, count in trainer.updater.limited.items():
        which = "The global" if name == WHOLE_MODEL else f"For {name}, per-component"
        share = 100 * count / updates
        log.info(f"{which} max-change was enforced {share:g} % of the time.")
    if trainer.totals.skipped:
        log.warn(f"skipped {len(trainer.totals.skipped)} minibatches with NaN or infinity")


def _run(trainer: Trainer, reader: TableReader[Example], interval: int) -> None:
    recent = Totals()
    for number, (key, minibatch) in enumerate(log.progress(reader, "minibatch")):
        with located(reader.name):
            recent.add(trainer.step(minibatch, key))
        if (number + 1) % interval == 0:
            for name, score in recent.scores.items():
                log.info(
                    f"Average objective function for '{name}' for minibatches "
                    f"{number + 1 - interval}-{number} is {score} over {score.weight:g} frames."
                )
            recent = Totals()
    if not trainer.totals.scores:
        cause = "every minibatch was skipped" if trainer.totals.skipped else "it is empty"
        raise NnetkitError(f"nothing was learned from {reader.name}: {cause}")


def train(
    model: StoredModel,
    objective: Objective,
    holder: ObjectHolder[Example],
    arguments: list[str],
    options: TrainOptions,
    job: TrainToolOptions,
) -> None:
    """`arguments` end with the examples and the output."""
    if job.print_interval < 1 or not 0 <= job.data_fraction <= 1:
        raise UsageError("--print-interval must be at least 1, and --data-fraction from 0 to 1")
    trainer = Trainer(model.nnet, objective, options)
    dropout = DropoutSchedule(job.dropout_schedule)
    dropout.warn_if_unused(model.nnet)
    dropout.apply(model.nnet, job.data_fraction)
    if job.learning_rate >= 0:
        trainer.set_learning_rate(job.learning_rate)
    if job.read_state:
        state = load_state(job.read_state)
        with located(input_name(job.read_state)):
            trainer.restore(state)
    if job.read_cache:
        _read_cache(trainer.runner, job.read_cache)
    earlier_updates = trainer.updater.steps
    with (
        use_threads(job.num_threads),
        TableReader(arguments[-2], holder) as reader,
        trainer.holding(),
    ):
        _run(trainer, reader, job.print_interval)
    _report(trainer, trainer.updater.steps - earlier_updates)
    if job.write_cache:
        _write_cache(trainer.runner, job.write_cache, job.binary_write_cache)
    if job.write_state:
        save_state(trainer.state(), job.write_state)
    save_model(model, arguments[-1], job.binary)
