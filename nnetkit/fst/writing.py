"""Writes an FST in one of OpenFst's types."""

from __future__ import annotations

from typing import BinaryIO

import numpy as np

from nnetkit.fst.fst import ARC, Fst
from nnetkit.fst.header import FstProperty, Header, write_header
from nnetkit.io.tokens import Writer

_VECTOR_STATE = np.dtype([("final_cost", "<f4"), ("num_arcs", "<i8")])


def write_fst(stream: BinaryIO, fst: Fst) -> None:
    """As `const`, which Kaldi's decoders read and ours maps."""
    arcs, states = fst.arcs(), fst.states.copy()
    states["first_arc"] = states["num_arcs"].cumsum() - states["num_arcs"]
    header = Header("const", "standard", FstProperty.bits({}), fst.start, len(states), len(arcs))
    write_header(Writer(stream, True), header)
    stream.write(states.data)
    stream.write(arcs.data)


def write_vector_fst(stream: BinaryIO, fst: Fst) -> None:
    """As `vector`, which Kaldi's other tools read. Each state stands before its arcs."""
    arcs, states = fst.arcs(), np.empty(len(fst.states), _VECTOR_STATE)
    states["final_cost"], states["num_arcs"] = fst.states["final_cost"], fst.states["num_arcs"]
    first_words = (states["num_arcs"].cumsum() - states["num_arcs"]) * (ARC.itemsize // 4)
    places = first_words.repeat(_VECTOR_STATE.itemsize // 4)
    header = Header("vector", "standard", FstProperty.bits({}), fst.start, len(states), len(arcs))
    write_header(Writer(stream, True), header)
    stream.write(np.insert(arcs.view("<u4"), places, states.view("<u4")).data)
