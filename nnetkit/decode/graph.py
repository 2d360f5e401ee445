"""Decoding graphs, and the symbol tables that name their words."""

from __future__ import annotations

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from nnetkit.base.errors import NnetkitError, located
from nnetkit.base.extras import import_extra
from nnetkit.decode.fst_file import MAGIC, check_fst
from nnetkit.fst.symbols import Symbols
from nnetkit.io.files import input_name, is_command, open_input, split_offset


class Graph(NamedTuple):
    """Its input labels are transition ids, and its output labels are words."""

    fst: Any
    source: str
    highest_input: int
    words: Symbols | None  # if the file holds them


def read_graph(rxfilename: str, allow_commands: bool = True) -> Graph:
    """A vector or const FST."""
    kaldifst, source = import_extra("kaldifst", "decode"), input_name(rxfilename)
    with _as_file(rxfilename, allow_commands) as path, open(path, "rb") as file, located(source):
        if not (head := file.read(512)).startswith(MAGIC):
            from nnetkit.io.identify import identify

            what = identify(head) or "something else (fstcompile converts a graph in text form)"
            raise NnetkitError(f"expected a graph such as HCLG.fst, but this file is {what}")
        summary = check_fst(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        cls = kaldifst.StdConstFst if summary.kind == "const" else kaldifst.StdVectorFst
        fst = cls.read(os.fsencode(os.path.abspath(path)))
        if fst is None:
            raise NnetkitError("OpenFst cannot read this graph")
    words = Symbols(summary.output_symbols, source) if summary.output_symbols else None
    return Graph(fst, source, summary.highest_input, words)


@contextmanager
def _as_file(rxfilename: str, allow_commands: bool) -> Iterator[str]:
    """The library reads only by path, so a pipe or a part of a file is copied first."""
    is_plain = rxfilename != "-" and not is_command(rxfilename)
    if is_plain and split_offset(rxfilename)[1] is None and os.path.isfile(rxfilename):
        yield rxfilename
        return
    import shutil
    import tempfile

    with tempfile.NamedTemporaryFile(prefix="nnetkit-", suffix=".fst") as copy:
        with open_input(rxfilename, allow_commands) as stream:
            shutil.copyfileobj(stream, copy)
        copy.flush()
        yield copy.name
