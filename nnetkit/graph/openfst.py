"""Carries FSTs to and from kaldifst, a binding of OpenFst.

It takes and gives one arc per call, so whole FSTs cross over as files.
"""

from __future__ import annotations

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nnetkit.base.errors import NnetkitError
from nnetkit.base.extras import import_extra
from nnetkit.fst.fst import Fst
from nnetkit.fst.reading import load_fst
from nnetkit.fst.writing import write_fst
from nnetkit.io.files import open_output


def library() -> Any:
    return import_extra("kaldifst", "graph")


def to_library(fst: Fst, scratch: Path) -> Any:
    with TemporaryDirectory(dir=scratch.absolute()) as folder:
        path = str(Path(folder, "graph.fst"))
        with open_output(path) as stream:
            write_fst(stream, fst)
        return library().StdVectorFst(library().StdConstFst.read(path))


def from_library(fst: Any, scratch: Path) -> Fst:
    """It empties `fst`, so that a large graph is not in memory twice."""
    with TemporaryDirectory(dir=scratch.absolute()) as folder:
        path = str(Path(folder, "graph.fst"))
        if not fst.write(path):
            raise NnetkitError(f"cannot write {path}; is the disk full?")
        fst.delete_states()
        return load_fst(path, allow_commands=False)


def composed(left: Any, right: Any) -> Any:
    library().arcsort(left, "olabel")
    library().arcsort(right, "ilabel")
    return library().compose(left, right)
