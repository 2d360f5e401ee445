"""The units of inference: an utterance, the pieces that it is cut into, and a batch of those."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple, Protocol

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import namespace
from nnetkit.base.errors import NnetkitError

_IVECTOR_SLACK_FRAMES = 50  # online i-vectors may end this much too soon, as in Kaldi


class Utterance:
    """Features, and the output that fills up as pieces are done.

    `ivectors` has one row, or with `ivector_period` one for every so many frames. They and the
    output are on the device if the features are.
    """

    known_finite = False
    pooled = False  # if so, a GPU makes `output` one row: a count, sums, and sums of squares

    def __init__(
        self,
        key: str,
        features: FloatArray,
        ivectors: FloatArray | None = None,
        ivector_period: int = 0,
    ) -> None:
        self.key = key
        self.features = features
        self.ivectors = ivectors
        self.ivector_period = ivector_period
        self.output = np.empty((0, 0), np.float32)
        self.missing = 0  # output frames that are not done yet

    def ivector_at(self, frame: int) -> FloatArray | None:
        if self.ivectors is None:
            return None
        period, last = self.ivector_period, len(self.ivectors) - 1
        row = frame // period if period else 0
        if (row - last) * period > _IVECTOR_SLACK_FRAMES:
            raise NnetkitError(
                f"its {last + 1} online i-vectors cover {(last + 1) * period} frames, but it has "
                f"{len(self.features)}; is --online-ivector-period={period} right?"
            )
        chosen: FloatArray = self.ivectors[min(row, last)]
        return chosen

    def expect(self, frames: int, dim: int) -> None:
        self.output = namespace(self.features).empty((frames, dim), np.float32)
        self.missing = frames

    def receive(self, first: int, rows: FloatArray) -> None:
        """Any thread may call this. `rows` is valid only during the call."""
        self.output[first : first + len(rows)] = rows


class Shape(NamedTuple):
    """The times that one run takes and gives, for each of its sequences."""

    inputs: range
    outputs: range
    sequences: int = 1
    pads_itself: bool = False  # the inputs hold no context, and the edge frames stand in for it


class Piece(NamedTuple):
    """Some output frames of an utterance, and where they and their input stand in a job."""

    utterance: Utterance
    first_output: int
    outputs: int
    first_input: int  # may lie outside the utterance, whose edge frames then repeat
    inputs: int
    ivector: FloatArray | None
    sequence: int = 0
    output_row: int = 0
    input_row: int = 0


class Job(NamedTuple):
    shape: Shape
    pieces: list[Piece]


class Scheduler(Protocol):
    """Cuts utterances into jobs. It may hold pieces back, up to a bound, to fill a job."""

    def add(self, utterance: Utterance) -> Iterator[Job]: ...

    def flush(self) -> Iterator[Job]: ...


def copy_clamped(out: FloatArray, features: FloatArray, first: int) -> None:
    """Fill `out` with the frames from `first` on, repeating the edge frames beyond the ends."""
    start = min(max(-first, 0), len(out))
    end = max(min(len(features) - first, len(out)), start)
    if start:
        out[:start] = features[0]
    out[start:end] = features[first + start : first + end]
    if end < len(out):
        out[end:] = features[-1]
