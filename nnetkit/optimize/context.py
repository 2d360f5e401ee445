"""What a pass works on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from nnetkit.computation.accesses import Accesses, component_properties, list_accesses
from nnetkit.computation.analysis import Analysis
from nnetkit.computation.options import OptimizeOptions
from nnetkit.computation.packed import Int64Array, PackedComputation
from nnetkit.nnet.network import Nnet


@dataclass
class PassContext:
    """A pass changes `packed` and returns how many changes it made.

    It may leave no-ops and unused matrices and lists behind: the pipeline renumbers.
    """

    nnet: Nnet
    packed: PackedComputation
    options: OptimizeOptions
    max_output_time: int | None = None
    notes: list[str] | None = None  # if someone will read them, a pass explains its choices here

    @cached_property
    def properties(self) -> Int64Array:
        return component_properties(self.nnet)

    def accesses(self) -> Accesses:
        return list_accesses(self.properties, self.packed)

    def analysis(self) -> Analysis:
        return Analysis(self.properties, self.packed)
