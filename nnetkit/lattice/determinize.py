"""Pruned determinization; native/determinize.hpp has the method."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from nnetkit.base.errors import NnetkitError
from nnetkit.base.options import option
from nnetkit.lattice._native import load
from nnetkit.lattice.lattice import CompactLattice, Lattice


@dataclass
class DeterminizeOptions:
    delta: float = option(2**-10, "States whose costs differ by less than this are merged")
    max_mem: int = option(
        50_000_000,
        "Prune harder if determinization needs more bytes than this; real use may be several "
        "times as much",
    )
    max_states: int = option(-1, "Prune harder if the lattice gets more states than this")
    max_arcs: int = option(-1, "Prune harder if the lattice gets more arcs than this")
    retry_cutoff: float = option(
        0.5, "If a limit leaves less than this part of the beam, prune the input and try again"
    )
    minimize: bool = option(False, "Also merge the states that have the same future")


class Determinized(NamedTuple):
    lattice: CompactLattice
    beam: float  # narrower than the one asked for if a limit was reached


def determinize(
    lattice: Lattice | CompactLattice, beam: float, options: DeterminizeOptions | None = None
) -> Determinized:
    """One path for each word sequence, with the costs and the alignment of its best.

    All sequences within `beam` of the best are kept, and others that their arcs combine to. Costs
    count as they stand. Once a limit is reached, those others may get a path that is not their
    best; if that is not enough, the beam narrows. The best path is never lost.
    """
    options = options or DeterminizeOptions()
    if not beam >= 0:
        raise NnetkitError(f"the beam must not be negative, but is {beam}")
    if not 0 <= options.retry_cutoff < 1:
        raise NnetkitError(f"--retry-cutoff must be from 0 to below 1, not {options.retry_cutoff}")
    if not options.delta >= 0:
        raise NnetkitError(f"--delta must not be negative, but is {options.delta}")
    native = load(lattice)
    limits = {
        "beam": beam,
        "delta": options.delta,
        "max_bytes": options.max_mem,
        "max_states": options.max_states,
        "max_arcs": options.max_arcs,
        "retry_cutoff": options.retry_cutoff,
    }
    reached = native.determinize(limits)
    if options.minimize:
        native.minimize(options.delta)
    return Determinized(native.as_compact(), reached)
