"""Writes an FST as OpenFst's `const` type, which Kaldi's decoders read and ours maps."""

from __future__ import annotations

from typing import BinaryIO

from nnetkit.fst.fst import Fst
from nnetkit.fst.header import FstProperty, Header, write_header
from nnetkit.io.tokens import Writer


def write_fst(stream: BinaryIO, fst: Fst) -> None:
    arcs, states = fst.arcs(), fst.states.copy()
    states["first_arc"] = states["num_arcs"].cumsum() - states["num_arcs"]
    header = Header("const", "standard", FstProperty.bits({}), fst.start, len(states), len(arcs))
    write_header(Writer(stream, True), header)
    stream.write(states.data)
    stream.write(arcs.data)
