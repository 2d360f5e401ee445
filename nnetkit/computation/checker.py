"""Proves that a computation is safe to run on a model, or names its first bad command."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from nnetkit.base.errors import NnetkitError
from nnetkit.computation.accesses import component_properties
from nnetkit.computation.analysis import Analysis
from nnetkit.computation.checks.dataflow import check_all_used, order_faults
from nnetkit.computation.checks.loops import check_loop
from nnetkit.computation.checks.operands import first_bad_operand
from nnetkit.computation.checks.shapes import check_shapes
from nnetkit.computation.checks.transfers import check_transfers
from nnetkit.computation.commands import KALDI_NAMES
from nnetkit.computation.computation import NnetComputation
from nnetkit.computation.loop import is_looped
from nnetkit.computation.options import EXTEND_MIN_PROPORTION
from nnetkit.computation.packed import PackedComputation
from nnetkit.computation.request import ComputationRequest
from nnetkit.nnet.network import Nnet


def check_computation(
    nnet: Nnet,
    computation: NnetComputation,
    request: ComputationRequest | None = None,
    min_proportion: float = EXTEND_MIN_PROPORTION,
) -> None:
    """`min_proportion` is MatrixExtender's, and bounds the padding that may go unused."""
    if is_looped(computation):
        # Part of a state may be used only in a later turn, so any part may go untouched.
        check_plain = partial(check_computation, nnet, min_proportion=0)
        check_shapes(nnet, PackedComputation.of(computation))
        return check_loop(nnet, computation, request, check_plain)
    packed = PackedComputation.of(computation)
    check_shapes(nnet, packed)
    operand_fault = first_bad_operand(nnet, computation, packed)
    faults = [operand_fault] if operand_fault else []
    # The commands before a malformed one can be analyzed, and may hold an earlier fault.
    end = operand_fault[0] if operand_fault else None
    sound = replace(packed, commands=packed.commands[:end], alphas=packed.alphas[:end])
    analysis = Analysis(component_properties(nnet), sound)
    faults += order_faults(nnet, sound, analysis)
    if faults:
        position, fault = min(faults, key=lambda each: each[0])
        name = KALDI_NAMES[computation.commands[position].type]
        raise NnetkitError(f"command c{position} ({name}): {fault}")
    check_all_used(analysis, min_proportion)
    if request is not None:
        check_transfers(nnet, packed, request)
