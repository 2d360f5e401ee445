"""The optimizer's options. Programs and Kaldi's caches record them, so they are defined here."""

from __future__ import annotations

from dataclasses import dataclass

from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option

NO_MIN_TIME, NO_MAX_TIME = -(2**31), 2**31 - 1
EXTEND_MIN_PROPORTION = 0.8


@dataclass
class OptimizeOptions:
    optimize: bool = option(
        True, "If false, only derivative limits, I/O ordering and memory compression are applied"
    )
    consolidate_model_update: bool = option(
        True, "Compute a recurrent component's gradient once, from all its time steps"
    )
    propagate_in_place: bool = option(True, "Let a component write its output over its input")
    backprop_in_place: bool = option(True, "Let a component write one derivative over the other")
    optimize_row_ops: bool = option(True, "Turn commands on consecutive rows into block commands")
    split_row_ops: bool = option(True, "Split a command on the rows of two matrices into two")
    extend_matrices: bool = option(True, "Pad spliced matrices so that their source can be merged")
    extend_min_proportion: float = option(
        EXTEND_MIN_PROPORTION,
        "Pad only if the copy covers this much of its source; the checker uses the same value",
    )
    convert_addition: bool = option(True, "Turn an addition to zeros into a copy")
    remove_assignments: bool = option(True, "Remove a copy by merging its two matrices")
    allow_left_merge: bool = option(True, "Allow merges that keep the source")
    allow_right_merge: bool = option(True, "Allow merges that keep the destination")
    initialize_undefined: bool = option(True, "Do not zero a matrix whose zeros are never read")
    move_sizing_commands: bool = option(True, "Allocate matrices late and free them early")
    allocate_from_other: bool = option(True, "Hand a freed matrix to the next one of its shape")
    snip_row_ops: bool = option(True, "Trim unused rows from both ends of row commands")
    min_deriv_time: int = option(NO_MIN_TIME, "Treat derivatives before this t as zero")
    max_deriv_time: int = option(NO_MAX_TIME, "Treat derivatives after this t as zero")
    max_deriv_time_relative: int = option(
        NO_MAX_TIME, "Like --max-deriv-time, which it overrides, but from the last output's t"
    )
    memory_compression_level: int = option(
        1, "What training keeps for backprop: 0 floats, 1 only the signs of ReLUs, 2 also 16 bits"
    )

    @property
    def deriv_limits(self) -> tuple[int, int, int]:
        return self.min_deriv_time, self.max_deriv_time, self.max_deriv_time_relative

    @property
    def limits_derivs(self) -> bool:
        return self.deriv_limits != (NO_MIN_TIME, NO_MAX_TIME, NO_MAX_TIME)

    def validate(self) -> None:
        if not 0 < self.extend_min_proportion <= 1:
            raise NnetkitError(
                f"--extend-min-proportion={self.extend_min_proportion:g} must be above 0 and at "
                "most 1"
            )
