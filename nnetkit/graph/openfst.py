"""Runs the general FST algorithms, which come from kaldifst, a binding of OpenFst."""

from __future__ import annotations

import errno
import multiprocessing
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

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
    with _unnamed_file() as (file, path):
        write_fst(file, fst)
        file.seek(0)
        return load_in_library(path)


def from_library(library_fst: Any) -> Fst:
    with _unnamed_file() as (file, path):
        if not library_fst.write(str(path)):
            raise OSError(errno.ENOSPC, "is the disk full?")
        file.seek(0)
        return read_fst(Reader(file, True, "a result of OpenFst"))


@contextmanager
def _unnamed_file() -> Iterator[tuple[BinaryIO, Path]]:
    """And a path by which OpenFst can open it. Not even a killed process leaves it behind."""
    folder = tempfile.gettempdir()
    try:
        with tempfile.TemporaryFile() as file:
            yield file, Path(f"/dev/fd/{file.fileno()}")
    except OSError as error:
        raise NnetkitError(f"cannot write a temporary file in {folder}: {error.strerror}") from None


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
    if not make(*arguments).write(str(path)):
        raise NnetkitError(f"cannot write {path}; is the disk full?")
