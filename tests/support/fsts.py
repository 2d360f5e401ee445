"""FSTs from text, and the files that OpenFst would make of them."""

import io
import struct

from nnetkit.fst.header import MAGIC
from nnetkit.fst.reading import read_fst
from nnetkit.io.tokens import Reader


def compile_fst(text):
    return read_fst(Reader(io.BytesIO(text.encode()), False, "the text"))


def _sized(text):
    return struct.pack("<i", len(text.encode())) + text.encode()


def fst_bytes(fst, kind="const", output_symbols=None):
    """`kind` is "const" or "vector". The symbols are numbered from 0."""
    arcs, flags = fst.arcs(), 2 if output_symbols else 0
    parts = [MAGIC, _sized(kind), _sized("standard")]
    parts.append(struct.pack("<iiQqqq", 2, flags, 1, fst.start, len(fst.states), len(arcs)))
    if output_symbols:
        count = len(output_symbols)
        parts += [struct.pack("<i", 2125658996), _sized("words"), struct.pack("<qq", count, count)]
        parts += [_sized(name) + struct.pack("<q", n) for n, name in enumerate(output_symbols)]
    if kind == "const":
        return b"".join([*parts, fst.states.tobytes(), arcs.tobytes()])
    for final_cost, first, count, *_ in fst.states.tolist():
        parts += [struct.pack("<fq", final_cost, count), arcs[first : first + count].tobytes()]
    return b"".join(parts)
