"""Finds the words that people type among those that a graph can recognize."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

import numpy as np

from nnetkit.base.arrays import IntArray
from nnetkit.fst.header import read_header
from nnetkit.fst.reading import load_fst
from nnetkit.fst.symbols import Symbols
from nnetkit.io.tokens import Reader
from nnetkit.lm.spellings import spellings


class Vocabulary:
    """`grammar` is the model's own G, if its graph has one apart. Indexes are made on demand."""

    def __init__(self, words: Symbols, grammar: Path | None) -> None:
        self._words, self._grammar = words, grammar and grammar.absolute()

    @cached_property
    def number_of(self) -> Callable[[str], int | None]:
        """For the exact spelling."""
        return self._words.finder()

    def find(self, typed: str) -> int | None:
        """The word's number. As typed is best; else case and outer punctuation do not count."""
        for spelling in spellings(typed):
            number = self.number_of(spelling)
            if number and self.lexicon_labels(np.array([number]))[0]:
                return number
        return None

    def lexicon_labels(self, numbers: IntArray) -> IntArray:
        """What HCL calls these words, or 0 where that is not known."""
        if self._relabeling is None:
            return numbers
        words, labels = self._relabeling
        places = words.searchsorted(numbers).clip(max=len(words) - 1)
        return np.where(words[places] == numbers, labels[places], 0)

    @cached_property
    def _relabeling(self) -> tuple[IntArray, IntArray] | None:
        """Lookahead renumbers HCL's words. Either the table follows suit, or G maps them back."""
        if self._grammar is None:
            return None
        with self._grammar.open("rb") as file:
            if read_header(Reader(file, True, str(self._grammar))).fst_type == "ngram":
                return None  # this type has one label for both sides, and is slow to read
        arcs = load_fst(str(self._grammar), allow_commands=False).arcs()
        inputs, outputs = arcs["input"], arcs["output"]
        if not ((inputs != outputs) & (outputs != 0)).any():
            return None
        words, first_arcs = np.unique(outputs, return_index=True)
        return words, np.where(words != 0, inputs[first_arcs], 0)
