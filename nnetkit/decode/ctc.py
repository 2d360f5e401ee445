"""The units of a CTC model, and the search for the most likely sequence of them."""

from __future__ import annotations

import heapq
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.io.files import input_name
from nnetkit.io.text import read_lines

BLANK, SPACE = "<blank>", "<space>"

_LEAST_SHARE = 1e-4  # of a frame's best unit; less likely ones do not extend a prefix
_BLOCK_FRAMES = 1024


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
    def read(cls, rxfilename: str, allow_commands: bool = True) -> Units:
        """A symbol table: a name and a number on each line, where 0 is the blank."""
        source, names = input_name(rxfilename), dict[int, str]()
        for line_number, line in enumerate(
            read_lines(rxfilename, allow_commands, keep_bytes=True), 1
        ):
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
    """The sequence whose alignments sum highest, among the `beam_size` prefixes that are kept."""
    if beam_size == 1 and len(scores):
        return best_path(scores)
    search = PrefixSearch(beam_size)
    search.accept(scores)
    return [each.unit for each in search.best()]


class Emission(NamedTuple):
    unit: int
    frame: int
    probability: float  # of the unit in that frame


# A sequence of units is a link to a shorter one, so that extending it copies nothing:
# the number of that shorter one, and the last unit.
_Prefix = tuple[int, int]
_EMPTY = (-1, 0)


class PrefixSearch:
    """One utterance, whose frames come in pieces. A beam of 1 takes each frame's best unit."""

    def __init__(self, beam_size: int) -> None:
        self.frames = 0
        self._beam_size = beam_size
        # Every prefix that has been in the beam, and where its last unit was likeliest to start.
        self._prefixes, self._numbers = [_EMPTY], {_EMPTY: 0}
        self._emissions, self._peaks = [Emission(0, 0, 1.0)], [1.0]
        # For each prefix: the weight of its alignments that end in a blank, and of the others.
        self._beam = {_EMPTY: (1.0, 0.0)}

    def accept(self, scores: FloatArray) -> None:
        """`scores` are log-probabilities, up to a constant in each frame."""
        for start in range(0, len(scores), _BLOCK_FRAMES):
            block = scores[start : start + _BLOCK_FRAMES]
            shares = np.exp(block - block.max(axis=1, keepdims=True), dtype=np.float64)
            probabilities = shares / shares.sum(axis=1, keepdims=True)
            if self._beam_size == 1:
                shares = (np.arange(block.shape[1]) == block.argmax(axis=1)[:, None]) * 1.0
            for frame in zip(shares, probabilities):
                self._advance(*frame)
                self.frames += 1

    def _advance(self, shares: FloatArray, probabilities: FloatArray) -> None:
        likely = np.flatnonzero(shares[1:] > _LEAST_SHARE) + 1
        units = heapq.nlargest(2 * self._beam_size, zip(shares[likely].tolist(), likely.tolist()))
        blank = float(shares[0])
        # The weights of ending in a blank, of staying in the last unit, and of entering it now.
        following: dict[_Prefix, list[float]] = defaultdict(lambda: [0.0, 0.0, 0.0])
        for prefix, (in_blank, in_unit) in self._beam.items():
            number, last = self._numbers[prefix], prefix[1]
            following[prefix][0] += (in_blank + in_unit) * blank
            following[prefix][1] += in_unit * float(shares[last])
            for share, unit in units:  # the same unit again is a new one only after a blank
                following[number, unit][2] += share * (in_blank + (unit != last) * in_unit)
        kept = heapq.nlargest(self._beam_size, following.items(), key=lambda each: sum(each[1]))
        top, self._beam = sum(kept[0][1]), {}
        for prefix, (in_blank, staying, entering) in kept:
            self._beam[prefix] = in_blank / top, (staying + entering) / top
            self._record(prefix, entering / top, probabilities)

    def _record(self, prefix: _Prefix, entering: float, probabilities: FloatArray) -> None:
        number, unit = self._numbers.setdefault(prefix, len(self._prefixes)), prefix[1]
        if number == len(self._prefixes):
            self._prefixes.append(prefix)
            self._emissions.append(self._emissions[0])
            self._peaks.append(-1.0)
        if entering > self._peaks[number]:
            self._emissions[number] = Emission(unit, self.frames, float(probabilities[unit]))
            self._peaks[number] = entering

    def best(self) -> list[Emission]:
        """The units of the best prefix, with frames that rise."""
        return self._emissions_of(next(iter(self._beam)))

    def ranked(self, count: int) -> list[tuple[list[Emission], float]]:
        """The best prefixes, each with its log-probability less that of the best."""
        return [
            (self._emissions_of(prefix), math.log(sum(weights)))
            for prefix, weights in list(self._beam.items())[:count]
            if sum(weights) > 0
        ]

    def _emissions_of(self, prefix: _Prefix) -> list[Emission]:
        number, emissions, latest = self._numbers[prefix], [], self.frames
        while number:
            latest = max(min(self._emissions[number].frame, latest - 1), 0)
            emissions.append(self._emissions[number]._replace(frame=latest))
            number = self._prefixes[number][0]
        return emissions[::-1]
