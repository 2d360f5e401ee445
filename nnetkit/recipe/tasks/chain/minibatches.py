"""Minibatches without padding, since the denominator runs over every frame of every row."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import accumulate, pairwise

from nnetkit.recipe.acoustic.minibatches import Minibatches, Row, row_frames

# Every length is a computation to compile. With this ratio, a row changes by a tenth at most.
_LENGTH_RATIO = 1.2
_USUAL_FRAMES = 300


class StretchedMinibatches(Minibatches):
    """Each row is stretched or squeezed to the nearest of a few lengths."""

    def _groups(self, rows: list[Row], fill: bool) -> Iterator[tuple[list[Row], int]]:
        """With `fill`, the last rows of a length are repeated up to a half, a quarter... of a full
        minibatch, which keeps the shapes few."""
        rows_of_length = defaultdict(list)
        for row in rows:
            frames = self._nearest_length(row)
            rows_of_length[frames].append(_stretched_to(row, frames))
        for frames, alike in sorted(rows_of_length.items(), reverse=True):
            full_size = max(1, self._experiment.train.minibatch_frames // frames)
            for start in range(0, len(alike), full_size):
                group, size = alike[start : start + full_size], full_size
                while size // 2 >= len(group):
                    size //= 2
                yield (group + alike[:size])[:size] if fill else group, frames

    def _nearest_length(self, row: Row) -> int:
        """In input frames. It leaves room for the row's phones."""
        usual = self._experiment.train.join_frames or _USUAL_FRAMES
        steps = round(math.log(max(1, row_frames(row)) / usual, _LENGTH_RATIO))
        needed = sum(self._supervisor.outputs_needed(each.utterance.labels) for each in row)
        while (outputs := round(usual * _LENGTH_RATIO**steps / self._subsampling)) < needed:
            steps += 1
        return outputs * self._subsampling


def _stretched_to(row: Row, frames: int) -> Row:
    ends = list(accumulate(excerpt.frames for excerpt in row))
    new_ends = [round(end * frames / ends[-1]) for end in ends]
    spans = pairwise([0, *new_ends])
    return [excerpt._replace(frames=end - start) for excerpt, (start, end) in zip(row, spans)]
