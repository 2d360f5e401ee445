"""One utterance on its way through a network: what goes in, and what has come out."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import namespace
from nnetkit.base.errors import NnetkitError
from nnetkit.runtime.outputs import RecycledOutputs

_IVECTOR_SLACK_FRAMES = 50  # online i-vectors may end this much too soon, as in Kaldi


class UtteranceIo:
    """Features, and the output that fills up as pieces are done.

    `ivectors` has one row, or with `ivector_period` one for every so many frames. They and the
    output are on the device if the features are.
    """

    known_finite = False
    pooled = False  # if so, a GPU makes `output` one row: a count, sums, and sums of squares
    lender: RecycledOutputs | None = None  # of the memory for `output`, if it is to be given back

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
        if self.lender:
            self.output = self.lender.lend(frames, dim)
        else:
            self.output = namespace(self.features).empty((frames, dim), np.float32)
        self.missing = frames

    def receive(self, first: int, rows: FloatArray) -> None:
        """Any thread may call this. `rows` is valid only during the call."""
        self.output[first : first + len(rows)] = rows
