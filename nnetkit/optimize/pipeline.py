"""Runs the passes in Kaldi's order."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from nnetkit.base.errors import NnetkitError, located
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.loop import is_looped, loop_of, unrolled
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.packed import PackedComputation
from nnetkit.computation.summary import PassEffect, packed_size, size_of
from nnetkit.nnet.network import Nnet
from nnetkit.optimize.context import PassContext
from nnetkit.optimize.layout import restore_layout
from nnetkit.optimize.looping import MAX_SEGMENTS, tie_loop
from nnetkit.optimize.passes.allocate_from_other import allocate_from_other
from nnetkit.optimize.passes.compress_memory import compress_memory
from nnetkit.optimize.passes.consolidate_io import consolidate_io
from nnetkit.optimize.passes.consolidate_updates import consolidate_updates
from nnetkit.optimize.passes.convert_addition import convert_addition
from nnetkit.optimize.passes.extend_matrices import extend_matrices
from nnetkit.optimize.passes.limit_derivatives import limit_derivatives
from nnetkit.optimize.passes.merge_variables import merge_variables
from nnetkit.optimize.passes.move_sizing import move_sizing
from nnetkit.optimize.passes.remove_zeroing import remove_zeroing
from nnetkit.optimize.passes.replace_row_ops import replace_row_ops
from nnetkit.optimize.passes.snip_row_ops import snip_row_ops
from nnetkit.optimize.passes.split_row_ops import split_row_ops
from nnetkit.optimize.renumber import renumber


class Pass(NamedTuple):
    """It runs if any of its switches is on, and --optimize too unless it is `essential`."""

    name: str
    run: Callable[[PassContext], int]
    switches: tuple[str, ...] = ()
    essential: bool = False

    def is_enabled(self, options: OptimizeOptions) -> bool:
        switched_on = not self.switches or any(getattr(options, each) for each in self.switches)
        return switched_on and (self.essential or options.optimize)

    def switched_off(self, options: OptimizeOptions) -> OptimizeOptions:
        off: dict[str, Any] = dict.fromkeys(self.switches, False)
        return replace(options, **off)


_MERGE_SWITCHES = ("remove_assignments", "propagate_in_place", "backprop_in_place")
_RESTORE = Pass("RestoreLayout", restore_layout, essential=True)

PASSES = (
    Pass("LimitDerivativeTimes", limit_derivatives, ("limits_derivs",), essential=True),
    Pass("ConsolidateModelUpdate", consolidate_updates, ("consolidate_model_update",)),
    Pass("ConvertAdditionToAssignment", convert_addition, ("convert_addition",)),
    Pass("SnipRowOps", snip_row_ops, ("snip_row_ops",)),
    Pass("SplitRowOps", split_row_ops, ("split_row_ops",)),
    Pass("ReplaceRowWithMatrixOps", replace_row_ops, ("optimize_row_ops",)),
    Pass("MatrixExtender", extend_matrices, ("extend_matrices",)),
    Pass("VariableMerging", merge_variables, _MERGE_SWITCHES),
    Pass("RemoveUnnecessaryZeroing", remove_zeroing, ("initialize_undefined",)),
    Pass("MoveSizingCommands", move_sizing, ("move_sizing_commands",)),
    Pass("RemoveUnnecessaryAllocation", allocate_from_other, ("allocate_from_other",)),
    Pass("ConsolidateIoOperations", consolidate_io, essential=True),
    Pass(
        "OptimizeMemoryCompression", compress_memory, ("memory_compression_level",), essential=True
    ),
)


def optimize(
    nnet: Nnet,
    computation: NnetComputation,
    options: OptimizeOptions,
    max_output_time: int | None = None,
    check: bool = False,
    explain: bool = False,
) -> list[PassEffect]:
    """Optimize in place, and return what each pass that ran did.

    `max_output_time` is the last t of the request's outputs; by default their row labels give it.
    With `check`, the checker runs after every pass that changes something. Derivative limits need
    a computation that has not been optimized. With `explain`, the effects have notes.
    """
    options.validate()
    if is_looped(computation):
        return _optimize_loop(nnet, computation, options, check)
    context = PassContext(nnet, PackedComputation.of(computation), options, max_output_time)
    effects, size = [], packed_size(context.packed)
    for each in (_RESTORE, *PASSES):
        if not each.is_enabled(options):
            continue
        context.notes = [] if explain else None
        before, changes = size, each.run(context)
        if changes:
            renumber(context.packed)
            size = packed_size(context.packed)
            if check:
                _check_after(each, context)
        if changes or each is not _RESTORE:
            notes = tuple(context.notes or ())
            effects.append(PassEffect(each.name, changes, before, size, notes=notes))
    vars(computation).update(vars(context.packed.unpack()))
    return effects


def _optimize_loop(
    nnet: Nnet, computation: NnetComputation, options: OptimizeOptions, check: bool
) -> list[PassEffect]:
    """The passes need straight code, so the loop is unrolled for them and then tied again."""
    loop, repeats = loop_of(computation), 4
    unsuited = {"extend_matrices": False, "allocate_from_other": False}
    options = replace(options, **unsuited, memory_compression_level=0)
    while repeats <= MAX_SEGMENTS:
        plain = unrolled(computation, loop, repeats)
        effects = optimize(nnet, plain, options, check=check)
        tied = tie_loop(nnet, plain, loop.start)
        if tied:
            sizes = size_of(computation), size_of(plain), size_of(tied)
            vars(computation).update(vars(tied))
            return [
                PassEffect("UnrollLoop", repeats, sizes[0], effects[0].before),
                *effects,
                PassEffect("OptimizeLoopedComputation", 1, *sizes[1:]),
            ]
        repeats *= 2
    raise NnetkitError("the optimized segments never repeat; run the program as it is")


def _check_after(finished: Pass, context: PassContext) -> None:
    from nnetkit.computation.checker import check_computation

    with located(f"after {finished.name}"):
        proportion = context.options.extend_min_proportion
        check_computation(context.nnet, context.packed.unpack(), min_proportion=proportion)
