"""Writes an FST in one of OpenFst's types."""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

from nnetkit.fst.fst import ARC, Fst
from nnetkit.fst.header import ADD_ON_MAGIC, FstProperty, Header, write_header
from nnetkit.fst.reach import write_reach_sets
from nnetkit.io.tokens import Writer

_VECTOR_STATE = np.dtype([("final_cost", "<f4"), ("num_arcs", "<i8")])


def write_fst(stream: BinaryIO, fst: Fst) -> None:
    """As `const`, which Kaldi's decoders read and ours maps, or with reach sets as lookahead."""
    arcs, states = fst.arcs(), fst.states.copy()
    states["first_arc"] = states["num_arcs"].cumsum() - states["num_arcs"]
    # Composition asks whether the arcs are sorted, and would otherwise have to find out.
    may_fall = np.zeros(len(arcs) + 1, bool)
    may_fall[states["first_arc"]] = True
    sides = {FstProperty.INPUT_SORTED: arcs["input"], FstProperty.OUTPUT_SORTED: arcs["output"]}
    properties = FstProperty.bits(
        {fact: ((side[1:] >= side[:-1]) | may_fall[1:-1]).all() for fact, side in sides.items()}
    )
    writer = Writer(stream, True)
    if fst.reach:
        write_header(
            writer, Header("olabel_lookahead", "standard", properties, -1, 0, 0, version=1)
        )
        writer.bytes(ADD_ON_MAGIC)
    sizes = fst.start, len(states), len(arcs)
    write_header(
        writer, Header("const", "standard", properties, *sizes, output_symbols=fst.output_symbols)
    )
    stream.write(states.data)
    stream.write(arcs.data)
    if fst.reach:
        write_reach_sets(writer, fst.reach)


def write_vector_fst(writer: Writer, fst: Fst) -> None:
    """As `vector`, which Kaldi's other tools read. Each state stands before its arcs."""
    arcs, states = fst.arcs(), np.empty(len(fst.states), _VECTOR_STATE)
    states["final_cost"], states["num_arcs"] = fst.states["final_cost"], fst.states["num_arcs"]
    first_words = (states["num_arcs"].cumsum() - states["num_arcs"]) * (ARC.itemsize // 4)
    places = first_words.repeat(_VECTOR_STATE.itemsize // 4)
    header = Header("vector", "standard", FstProperty.bits({}), fst.start, len(states), len(arcs))
    write_header(writer, header)
    writer.bytes(np.insert(arcs.view("<u4"), places, states.view("<u4")).tobytes())


def write_text_fst(writer: Writer, fst: Fst) -> None:
    """As in a table in text form: the start's arcs come first, and an empty line ends it."""

    def line(cost: float, *numbers: int) -> str:
        return "\t".join([*map(str, numbers), *([f"{cost:.7g}"] if cost else [])]) + "\n"

    lines_of: list[list[str]] = [[] for _ in fst.states]
    for state, (label, output, cost, target) in zip(fst.sources().tolist(), fst.arcs().tolist()):
        lines_of[state].append(line(cost, state, target, label, output))
    for state, cost in enumerate(fst.states["final_cost"].tolist()):
        if cost < np.inf:
            lines_of[state].append(line(cost, state))
    lines_of.insert(0, lines_of.pop(fst.start))
    writer.bytes("".join(["\n", *map("".join, lines_of), "\n"]).encode())
