"""The units of a CTC model, and the search for the most likely sequence of them."""

from __future__ import annotations

import heapq
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.files import input_name
from nnetkit.io.text import read_lines

BLANK, SPACE = "<blank>", "<space>"

_LEAST_SHARE = 1e-4  # of a frame's best unit; less likely ones do not extend a prefix

Prefix = tuple[int, ...]


class Units:
    """The names of a model's outputs. They spell words if SPACE is one, and else are words."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._numbers = {name: number for number, name in enumerate(names) if number}
        self.space = self._numbers.get(SPACE)

    @classmethod
    def of_words(cls, words: Iterable[str], spelled: bool) -> Units:
        if spelled:
            return cls([BLANK, SPACE, *sorted({letter for word in words for letter in word})])
        return cls([BLANK, *sorted(set(words) - {BLANK, SPACE})])

    @classmethod
    def read(cls, rxfilename: str) -> Units:
        """A symbol table: a name and a number on each line, where 0 is the blank."""
        source, names = input_name(rxfilename), dict[int, str]()
        for line_number, line in enumerate(read_lines(rxfilename), 1):
            found = re.fullmatch(r"\s*(?:(\S+)\s+([0-9]{1,9})\s*)?", line, re.ASCII)
            if not found or (found[1] and int(found[2]) in names):
                raise NnetkitError(
                    f"{source}, line {line_number}: expected a unit and a number of its own, "
                    f"found {quoted(line)}"
                )
            if found[1]:
                names[int(found[2])] = found[1]
        if len(names) < 2 or max(names) >= len(names):
            raise NnetkitError(f"{source}: expected the blank as 0, and units from 1 without gaps")
        return cls([names[number] for number in range(len(names))])

    def __len__(self) -> int:
        return len(self.names)

    def text(self) -> str:
        return "".join(f"{name} {number}\n" for number, name in enumerate(self.names))

    def encode(self, words: Sequence[str]) -> list[int]:
        names = [SPACE if c == " " else c for c in " ".join(words)] if self.space else words
        try:
            return [self._numbers[name] for name in names]
        except KeyError as error:
            raise NnetkitError(f"the model has no unit {quoted(error.args[0])}") from None

    def decode(self, labels: Iterable[int]) -> list[str]:
        if not self.space:
            return [self.names[label] for label in labels]
        spelled = "".join(" " if label == self.space else self.names[label] for label in labels)
        return [word for word in spelled.split(" ") if word]


def best_path(scores: FloatArray) -> list[int]:
    """The best unit of each frame, without repeats and blanks."""
    best = scores.argmax(axis=1)
    return list(best[(best != 0) & (np.diff(best, prepend=0) != 0)].tolist())


def beam_search(scores: FloatArray, beam_size: int) -> list[int]:
    """The sequence whose alignments sum highest, among the `beam_size` prefixes that are kept.

    `scores` are log-probabilities up to a constant in each frame.
    """
    if beam_size == 1 or not len(scores):
        return best_path(scores)
    shares = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
    # For each prefix: the weight of its alignments that end in a blank, and of the others.
    beam: dict[Prefix, list[float]] = {(): [1.0, 0.0]}
    for frame in shares:
        likely = np.flatnonzero(frame[1:] > _LEAST_SHARE) + 1
        candidates = heapq.nlargest(2 * beam_size, zip(frame[likely].tolist(), likely.tolist()))
        following: dict[Prefix, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for prefix, (closed, open_) in beam.items():
            last = prefix[-1] if prefix else 0
            following[prefix][0] += (closed + open_) * frame[0]
            following[prefix][1] += open_ * frame[last]
            for share, unit in candidates:
                following[(*prefix, unit)][1] += share * (closed + (unit != last) * open_)
        kept = heapq.nlargest(beam_size, following.items(), key=lambda each: sum(each[1]))
        top = sum(kept[0][1])
        beam = {prefix: [closed / top, open_ / top] for prefix, (closed, open_) in kept}
    return list(next(iter(beam)))
