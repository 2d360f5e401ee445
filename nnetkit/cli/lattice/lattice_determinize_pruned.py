from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import IntArray
from nnetkit.base.errors import quoted
from nnetkit.base.options import ignored_option, option
from nnetkit.cli.lattice._common import (
    NO_PATH,
    AcousticScale,
    FormOptions,
)
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.io.holders import ObjectHolder
from nnetkit.lattice.determinize import DeterminizeOptions, determinize
from nnetkit.lattice.edits import to_state_level
from nnetkit.lattice.files import (
    COMPACT_LATTICE,
    LATTICE,
)
from nnetkit.lattice.lattice import AnyLattice, CompactLattice, Lattice
from nnetkit.lattice.times import state_times


@dataclass
class Options:
    beam: float = option(10.0, "Keep the word sequences within this cost of the best, once scaled")
    max_loop: int = ignored_option(0, "a lattice with a cycle is refused")


@tool(
    usage="<lattice-rspecifier> <lattice-wspecifier>",
    example="lattice-determinize-pruned --acoustic-scale=0.1 --beam=6 ark:1.lats ark:det.lats",
    arguments=2,
    options=[Options, AcousticScale, DeterminizeOptions, FormOptions],
)
def main(
    arguments: list[str],
    options: Options,
    scales: AcousticScale,
    limits: DeterminizeOptions,
    form: FormOptions,
) -> None:
    """Keep one path for each word sequence of a lattice: the best, and only if it is in the beam.

    With --write-compact=false, each frame keeps the acoustic cost that it has in the input.
    """

    def determinized(key: str, lattice: AnyLattice) -> AnyLattice:
        result, beam = determinize(scales.apply(lattice), options.beam, limits)
        if not result.num_states:
            log.warn(f"{quoted(key, 200)} is left empty: {NO_PATH}")
        elif beam < options.beam:
            log.warn(f"{quoted(key, 200)} got too big, and was pruned to a beam of {beam:.3g}")
        result = scales.undo(result)
        if isinstance(lattice, CompactLattice):
            return result
        return _with_costs_of_frames(to_state_level(result), lattice)

    holder: ObjectHolder[Any] = COMPACT_LATTICE if form.write_compact else LATTICE
    map_table(arguments[0], arguments[1], holder, determinized)


def _with_costs_of_frames(lattice: Lattice, source: Lattice) -> Lattice:
    """Determinization moves costs between frames. A frame and a transition tell the real one."""

    def frames_and_transitions(of: Lattice) -> IntArray:
        frames = state_times(of)[of.arcs["source"]].astype(np.int64)
        return (frames << 32 | of.arcs["transition"])[of.arcs["transition"] != 0]

    known, groups = np.unique(frames_and_transitions(source), return_inverse=True)
    costs = source.arcs["acoustic_cost"][source.arcs["transition"] != 0]
    means = np.bincount(groups, costs) / np.bincount(groups)

    arcs, final_costs = lattice.arcs.copy(), lattice.final_costs.copy()
    arcs["acoustic_cost"] = final_costs[np.isfinite(final_costs[:, 1]), 1] = 0
    places = np.searchsorted(known, frames_and_transitions(lattice))
    arcs["acoustic_cost"][arcs["transition"] != 0] = means[places]
    return Lattice(arcs, final_costs)
