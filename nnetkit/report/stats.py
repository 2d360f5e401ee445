"""The size and the cost of a program, as named numbers."""

from __future__ import annotations

from collections import Counter

from nnetkit.computation.program import Program
from nnetkit.computation.summary import size_of
from nnetkit.lowering.lower import lower
from nnetkit.plan.flops import flops

_FLOAT_BYTES = 4


def program_stats(program: Program) -> dict[str, int]:
    """`peak-bytes` counts live matrices as Kaldi does; `arena-bytes` is what a run takes here."""
    nnet, computation = program.model.nnet, program.computation
    size, plan = size_of(computation), lower(nnet, computation)
    primitives = [each for section in plan.sections for each in section.primitives]
    return {
        "commands": size.commands,
        "matrices": size.matrices,
        "submatrices": len(computation.submatrices) - 1,
        "peak-bytes": size.peak_bytes,
        "flops": sum(map(flops, primitives)),
        "primitives": len(primitives),
        "arena-bytes": _FLOAT_BYTES * plan.arena_size,
        "parameters": sum(component.num_parameters for component in nnet.components),
        "input-rows": sum(spec.indexes.size for spec in program.request.inputs),
        "output-rows": sum(spec.indexes.size for spec in program.request.outputs),
        "passes": len(program.passes),
    }


def command_counts(program: Program) -> dict[str, int]:
    counts = Counter(command.type for command in program.computation.commands)
    return {kind.name.lower().replace("_", "-"): counts[kind] for kind in sorted(counts)}
