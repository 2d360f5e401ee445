from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from nnetkit.base.options import option
from nnetkit.cli.lattice._common import (
    FormOptions,
    Scales,
)
from nnetkit.cli.tables._entries import map_table
from nnetkit.cli.tool import tool
from nnetkit.io.holders import ObjectHolder
from nnetkit.lattice.edits import scale
from nnetkit.lattice.files import (
    UNSORTED_COMPACT_LATTICE,
    UNSORTED_LATTICE,
)


@dataclass
class Options(Scales):
    acoustic2lm_scale: float = option(0.0, "Add this times the acoustic costs to the graph costs")
    lm2acoustic_scale: float = option(0.0, "Add this times the graph costs to the acoustic costs")


@tool(
    usage="<lattice-rspecifier> <lattice-wspecifier>",
    example="lattice-scale --inv-acoustic-scale=10 ark:1.lats ark:scaled.lats",
    arguments=2,
    options=[Options, FormOptions],
)
def main(arguments: list[str], options: Options, form: FormOptions) -> None:
    """Scale the graph costs and the acoustic costs of lattices."""
    factors = {
        "graph": options.graph,
        "acoustic": options.acoustic,
        "acoustic_to_graph": options.acoustic2lm_scale,
        "graph_to_acoustic": options.lm2acoustic_scale,
    }
    holder: ObjectHolder[Any] = UNSORTED_COMPACT_LATTICE if form.write_compact else UNSORTED_LATTICE
    map_table(arguments[0], arguments[1], holder, lambda _, lattice: scale(lattice, **factors))
