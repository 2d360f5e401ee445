from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

from nnetkit.backends.interface import Backend
from nnetkit.base import log
from nnetkit.base.errors import UsageError, located
from nnetkit.base.options import option
from nnetkit.cli.nnet._utterances import (
    IvectorTableOptions,
    ScoreOptions,
    UtteranceSource,
    log_priors,
    write_scores,
)
from nnetkit.cli.tool import tool
from nnetkit.computation.loop import is_looped
from nnetkit.computation.program import Program, read_program
from nnetkit.io.files import input_name
from nnetkit.report.profile import profile_lines
from nnetkit.runtime.backends import DeviceOptions, chosen_backend
from nnetkit.runtime.engine import Profile
from nnetkit.runtime.program_runner import ProgramRunner
from nnetkit.runtime.utterance import UtteranceIo

Compute = Callable[[UtteranceSource], Iterable[UtteranceIo]]


@dataclass
class Options:
    profile: bool = option(False, "Print the time and GFLOP/s of each layer to standard error")


@tool(
    usage="<program> <features-rspecifier> <matrix-wspecifier>",
    example="nnet-compile final.mdl - | nnet-optimize - - | nnet-run - scp:feats.scp ark:out.ark",
    arguments=3,
    options=[Options, IvectorTableOptions, ScoreOptions, DeviceOptions],
)
def main(
    arguments: list[str],
    options: Options,
    ivectors: IvectorTableOptions,
    scores: ScoreOptions,
    device: DeviceOptions,
) -> None:
    """Run a program's computation over utterances of any length, chunk by chunk.

    An utterance's last chunk is filled up with its last frame. Only where the network would see
    that, as a backward recurrence does, is a shorter computation compiled for it.
    """
    program_name, rspecifier, wspecifier = arguments
    if options.profile and device.num_threads != 1:
        raise UsageError("--profile times one thread; leave out --num-threads")
    program = read_program(program_name)
    backend = chosen_backend(program.model.nnet, device)
    prepare = _looped if is_looped(program.computation) else _chunked
    with located(input_name(program_name)):
        compute = prepare(program, backend, options.profile, device.num_threads)
        priors = log_priors(program.model, scores)
    with UtteranceSource(rspecifier, ivectors) as source:
        write_scores(compute(source), source, wspecifier, priors, scores)


def _looped(program: Program, backend: Backend, profile: bool, threads: int) -> Compute:
    from nnetkit.runtime.streaming.stream import StreamNetwork
    from nnetkit.runtime.streaming.utterances import stream_all

    if profile or threads != 1:
        raise UsageError("a looped program takes neither --profile nor --num-threads")
    return partial(stream_all, StreamNetwork.of_program(program, backend))


def _chunked(program: Program, backend: Backend, profile: bool, threads: int) -> Compute:
    runner = ProgramRunner(program, backend)
    if program.request.needs_derivatives:
        log.info("The program has derivatives; its forward part is run, in test mode")

    def profiled(source: UtteranceSource) -> Iterator[UtteranceIo]:
        times = runner.engine.profile = Profile(runner.plan)
        yield from runner.compute(source, threads)
        lines = profile_lines(runner.plan.sections[0], times.seconds, times.runs)
        print(*lines, sep="\n", file=sys.stderr)

    return profiled if profile else lambda source: runner.compute(source, threads)
