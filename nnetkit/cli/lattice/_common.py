"""What the lattice tools share: the loop over lattices, scales, and lines for people to read."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, BinaryIO, TypeVar

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import single_precision
from nnetkit.base.errors import UsageError, quoted
from nnetkit.base.options import option
from nnetkit.cli.tables._entries import Tally
from nnetkit.fst.symbols import read_symbols
from nnetkit.io.files import is_specifier, open_output
from nnetkit.io.holders import ObjectHolder
from nnetkit.io.tables import TableReader, TableWriter
from nnetkit.lattice.edits import scale
from nnetkit.lattice.lattice import AnyLattice

T = TypeVar("T")

NO_PATH = "no path of its lattice reaches a final state"


def for_each(rspecifier: str, holder: ObjectHolder[T], handle: Callable[[str, T], Any]) -> Tally:
    """Errors get the entry's key. `handle` may raise Skip."""
    with TableReader(rspecifier, holder) as reader:
        tally = Tally(reader)
        for key, value in log.progress(reader):
            with tally.entry(key):
                handle(key, value)
        tally.finish()
    return tally


def padded(arguments: list[str], count: int) -> list[str]:
    """With an empty string for each optional argument that was left out."""
    return arguments + [""] * (count - len(arguments))


def write_if_wanted(writer: TableWriter[Any] | None, key: str, value: Any) -> None:
    if writer is not None:
        writer.write(key, value)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else float("nan")


@dataclass
class AcousticScale:
    acoustic_scale: float = option(1.0, "Multiply the acoustic costs by this")
    inv_acoustic_scale: float = option(1.0, "Divide the acoustic costs by this instead")

    @property
    def acoustic(self) -> float:
        if self.acoustic_scale != 1 and self.inv_acoustic_scale != 1:
            raise UsageError("give only one of --acoustic-scale and --inv-acoustic-scale")
        if single_precision(self.inv_acoustic_scale) == 0:
            raise UsageError("--inv-acoustic-scale must not be 0")
        return single_precision(self.acoustic_scale / single_precision(self.inv_acoustic_scale))

    @property
    def graph(self) -> float:
        return 1.0

    def apply(self, lattice: AnyLattice) -> AnyLattice:
        return scale(lattice, graph=self.graph, acoustic=self.acoustic)

    def undo(self, lattice: AnyLattice) -> AnyLattice:
        if self.graph == 0 or self.acoustic == 0:
            raise UsageError("a scale of 0 cannot be undone for the output; use a tiny one")
        return scale(lattice, graph=1 / self.graph, acoustic=1 / self.acoustic)


@dataclass
class Scales(AcousticScale):
    lm_scale: float = option(1.0, "Multiply the graph costs by this")

    @property
    def graph(self) -> float:
        return single_precision(self.lm_scale)


@dataclass
class FormOptions:
    write_compact: bool = option(True, "Write an arc for each word, not for each frame")


@dataclass
class WordLogOptions:
    word_symbol_table: str = option("", "A words.txt, to show each result on standard error")


class WordLog:
    def __init__(self, options: WordLogOptions) -> None:
        table = options.word_symbol_table
        self.symbols = read_symbols(table) if table else None

    def show(self, heading: str, words: Sequence[int]) -> None:
        if self.symbols is not None:
            sys.stderr.write(" ".join([heading, *self.symbols.look_up(words)]) + "\n")


def open_ctm(wxfilename: str) -> AbstractContextManager[BinaryIO]:
    if is_specifier(wxfilename):
        raise UsageError(f"a CTM is a plain file, not a table such as {quoted(wxfilename)}")
    return open_output(wxfilename)


@dataclass
class CtmOptions:
    frame_shift: float = option(0.01, "Seconds from one frame of the input to the next")

    def line(self, key: str, start: float, end: float, label: int, digits: int) -> str:
        """Without its end. Single precision rounds a time such as 0.045 the way Kaldi does."""
        if not 0 < self.frame_shift < 1e6:
            raise UsageError(f"--frame-shift must be a time above 0, not {self.frame_shift}")
        if not 0 <= digits <= 20:
            raise UsageError(f"the number of digits must be from 0 to 20, not {digits}")
        shift = np.float32(self.frame_shift)
        seconds, length = float(shift * np.float32(start)), float(shift * np.float32(end - start))
        return f"{key} 1 {seconds:.{digits}f} {length:.{digits}f} {label}"
