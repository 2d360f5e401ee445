"""Runs the general FST algorithms, which come from kaldifst, a binding of OpenFst."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, BinaryIO, cast

from nnetkit.base.errors import NnetkitError
from nnetkit.base.extras import import_extra
from nnetkit.fst.fst import Fst
from nnetkit.fst.reading import load_fst, read_fst
from nnetkit.fst.writing import write_fst
from nnetkit.io.files import open_output
from nnetkit.io.tokens import Reader


def library() -> Any:
    return import_extra("kaldifst", "graph")


def save(fst: Fst, path: Path) -> Path:
    """The binding takes and gives one arc per call, so whole FSTs cross over as files."""
    with open_output(str(path)) as stream:
        write_fst(stream, fst)
    return path


def load_in_library(path: Path) -> Any:
    return library().StdVectorFst(library().StdConstFst.read(str(path)))


def to_library(fst: Fst) -> Any:
    with NamedTemporaryFile(suffix=".fst") as file:
        write_fst(cast(BinaryIO, file), fst)
        file.flush()
        return load_in_library(Path(file.name))


def from_library(library_fst: Any) -> Fst:
    with NamedTemporaryFile(suffix=".fst") as file:
        _write(library_fst, Path(file.name))
        return read_fst(Reader(cast(BinaryIO, file), True, "a result of OpenFst"))


def composed(left: Any, right: Any) -> Any:
    library().arcsort(left, "olabel")
    library().arcsort(right, "ilabel")
    return library().compose(left, right)


def made_apart(path: Path, make: Callable[..., Any], *arguments: Any) -> Fst:
    """The library's FST from `make(*arguments)`, by way of another process and a file.

    OpenFst's many small blocks stay with a process when they are freed, and only its end
    gives that memory back.
    """
    with ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool:
        try:
            pool.submit(_make_and_write, path, make, arguments).result()
        except BrokenProcessPool:
            raise NnetkitError("OpenFst was stopped, most likely for lack of memory") from None
    return load_fst(str(path), allow_commands=False)


def _make_and_write(path: Path, make: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    _write(make(*arguments), path)


def _write(library_fst: Any, path: Path) -> None:
    if not library_fst.write(str(path)):
        raise NnetkitError(f"cannot write {path}; is the disk full?")
