from __future__ import annotations

from dataclasses import dataclass, replace

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.cli.tool import tool
from nnetkit.computation.options import NO_MAX_TIME, NO_MIN_TIME, OptimizeOptions
from nnetkit.computation.program import read_program, write_program, write_program_as_cache
from nnetkit.computation.summary import describe_passes
from nnetkit.report.gains import optimize_and_compare


@dataclass
class Options:
    binary: bool = option(True, "Write the program in binary")
    write_cache: str = option("", "Also write a cache for Kaldi's nnet3-train --read-cache")
    binary_write_cache: bool = option(True, "Write that cache in binary")
    check: bool = option(False, "Run the checker after every pass")
    compare_up_to: int = option(
        3000,
        "Measure what each pass gains, by also optimizing without it, if there are at most this "
        "many commands. MatrixExtender's gain is always measured",
    )


@tool(
    usage="<program-in> <program-out>",
    example="nnet-compile --training final.raw - | nnet-optimize --extend-matrices=false - program",
    arguments=2,
    options=[Options, OptimizeOptions],
)
def main(arguments: list[str], own: Options, options: OptimizeOptions) -> None:
    """Optimize a program's computation, and log what each pass changed and gained.

    The passes, their order and their switches are Kaldi's. A switch that is off skips its pass,
    and does not undo the work of an earlier run.

    Arena bytes are the memory that a run takes in nnetkit, beside the model's own. Peak bytes are
    what it takes in Kaldi, which gives each matrix its own memory.
    """
    options.validate()
    program = read_program(arguments[0])
    now, recorded = _account_for(program.options, options)
    effects, gain = optimize_and_compare(program, now, own.check, own.compare_up_to)
    for line in describe_passes(effects, gain):
        log.info(line)
    program.options = recorded
    program.passes += effects
    program.gain = gain._replace(off=program.gain.off) if program.gain else gain
    if own.write_cache:
        program.check()  # Kaldi runs a cache unchecked
        write_program_as_cache(program, own.write_cache, own.binary_write_cache)
    write_program(program, arguments[1], own.binary)


def _with_limits(options: OptimizeOptions, limits: tuple[int, int, int]) -> OptimizeOptions:
    first, last, relative = limits
    return replace(
        options, min_deriv_time=first, max_deriv_time=last, max_deriv_time_relative=relative
    )


def _account_for(
    earlier: OptimizeOptions | None, asked: OptimizeOptions
) -> tuple[OptimizeOptions, OptimizeOptions]:
    """The options to run with, and those that then describe the computation."""
    if earlier is None or not (earlier.optimize or earlier.limits_derivs):
        return asked, asked
    if asked.limits_derivs and asked.deriv_limits != earlier.deriv_limits:
        raise NnetkitError(
            "derivative limits come before all other passes, and this program has been optimized "
            "already; start from the output of nnet-compile"
        )
    recorded = replace(
        _with_limits(asked, earlier.deriv_limits),
        optimize=asked.optimize or earlier.optimize,
        extend_min_proportion=min(asked.extend_min_proportion, earlier.extend_min_proportion),
    )
    now = _with_limits(asked, (NO_MIN_TIME, NO_MAX_TIME, NO_MAX_TIME))
    if not asked.optimize:  # no pass pads, and the checker must accept the earlier padding
        now.extend_min_proportion = recorded.extend_min_proportion
    return now, recorded
