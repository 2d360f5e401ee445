"""The size and the cost of a program, as named numbers."""

from __future__ import annotations

from collections import Counter

from nnetkit.computation.program import Program
from nnetkit.plan.flops import flops
from nnetkit.report.costs import cost_of, plans_of


def program_stats(program: Program) -> dict[str, int]:
    """`arena-bytes` is what a run takes here, and `peak-bytes` what it takes in Kaldi."""
    nnet, plans = program.model.nnet, plans_of(program)
    cost = cost_of(program, plans)
    sections = [section for plan in plans for section in plan.sections]
    primitives = [each for section in sections for each in section.primitives]
    return {
        "commands": cost.commands,
        "matrices": cost.matrices,
        "submatrices": len(program.computation.submatrices) - 1,
        "peak-bytes": cost.peak_bytes,
        "flops": sum(map(flops, primitives)),
        "primitives": len(primitives),
        "arena-bytes": cost.arena_bytes,
        "parameters": sum(component.num_parameters for component in nnet.components),
        "input-rows": sum(spec.indexes.size for spec in program.request.inputs),
        "output-rows": sum(spec.indexes.size for spec in program.request.outputs),
        "passes": len(program.passes),
    }


def command_counts(program: Program) -> dict[str, int]:
    counts = Counter(command.type for command in program.computation.commands)
    return {kind.name.lower().replace("_", "-"): counts[kind] for kind in sorted(counts)}
