"""Optimizes a program, and finds what each pass is worth by also optimizing it without that one.

The sizes before and after a pass do not tell: MatrixExtender only adds rows, and the merges that
this allows are made by the next pass.
"""

from __future__ import annotations

from copy import copy
from dataclasses import replace

from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.program import Program
from nnetkit.computation.summary import NOT_MEASURED, Cost, Gain, PassEffect, size_of
from nnetkit.optimize.pipeline import PASSES
from nnetkit.report.costs import cost_of
from nnetkit.runtime.optimizing import EXTENDER, optimize_for_running

# Derivative limits change the result, so there is nothing to compare them with.
_OPTIONAL = {each.name: each for each in PASSES if each.switches not in ((), ("limits_derivs",))}


def optimize_and_compare(
    program: Program, options: OptimizeOptions, check: bool, compare_up_to: int
) -> tuple[list[PassEffect], Gain]:
    """Changes the computation. Returns each pass's effect, and the gain of all together."""
    nnet, last_time, start = program.model.nnet, program.last_output_time, copy(program.computation)
    effects = optimize_for_running(nnet, program.computation, options, last_time, check, True)
    on, is_small = cost_of(program), len(start.commands) <= compare_up_to

    def compared(effect: PassEffect) -> PassEffect:
        is_wanted = effect.name == EXTENDER or is_small
        if not (is_wanted and effect.changes and effect.name in _OPTIONAL):
            return effect
        other = replace(program, computation=copy(start))
        others = _OPTIONAL[effect.name].switched_off(options)
        without = optimize_for_running(nnet, other.computation, others, last_time)
        notes = effect.notes
        if effect.name == EXTENDER:
            more = _merges(effects) - _merges(without)
            notes = (f"made {more} more merge{'s' * (more != 1)} possible", *notes)
        return effect._replace(gain=Gain(cost_of(other), on), notes=notes)

    if is_small:
        off = cost_of(replace(program, computation=start))
    else:  # lowering it unoptimized would take longer than all the passes
        size = size_of(start)
        off = Cost(size.commands, size.matrices, NOT_MEASURED, size.peak_bytes)
    return list(map(compared, effects)), Gain(off, on)


def _merges(effects: list[PassEffect]) -> int:
    return sum(effect.changes for effect in effects if effect.name == "VariableMerging")
