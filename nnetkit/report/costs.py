"""What running a program takes, found by lowering it as the tools that run it do."""

from __future__ import annotations

from contextlib import redirect_stderr
from io import StringIO

from nnetkit.compiler.recurrences import outer_inputs
from nnetkit.computation.loop import is_looped
from nnetkit.computation.program import Program
from nnetkit.computation.summary import Cost, size_of
from nnetkit.lowering.hoisting import Hoister
from nnetkit.lowering.lower import lower
from nnetkit.plan.plan import Plan

_FLOAT_BYTES = 4


def plans_of(program: Program) -> list[Plan]:
    """One plan, or one for each segment of a loop. Training is with natural gradient."""
    nnet, computation = program.model.nnet, program.computation
    with redirect_stderr(StringIO()):  # a component's warnings are about values, and none is used
        if is_looped(computation):
            from nnetkit.runtime.streaming.segments import Segments

            segments = Segments(program)
            return [segments.plan(number) for number in range(len(segments.taken))]
        if computation.need_model_derivative:
            from nnetkit.train.training_plan import lower_for_training

            return [lower_for_training(nnet, computation, True, frozenset()).plan]
        has_backward = any(spec.has_deriv for spec in program.request.outputs)
        hoister = None if has_backward else Hoister(outer_inputs(nnet))
        return [lower(nnet, computation, hoister=hoister)]


def cost_of(program: Program, plans: list[Plan] | None = None) -> Cost:
    """`plans` are the program's, if the caller has them. They share one arena."""
    size = size_of(program.computation)
    arena_bytes = _FLOAT_BYTES * max(plan.arena_size for plan in plans or plans_of(program))
    return Cost(size.commands, size.matrices, arena_bytes, size.peak_bytes)
