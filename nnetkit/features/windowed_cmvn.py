"""Mean and variance normalization over a window that moves with the frame."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.base.options import option
from nnetkit.features import cmvn

_BLOCK_FRAMES = 2048
_SLIDING_VARIANCE_FLOOR = 1e-10


def _window_sums(
    features: np.ndarray, starts: np.ndarray, ends: np.ndarray, squares: bool
) -> np.ndarray:
    """For each window a row of sums and, with `squares`, a row of sums of squares.

    The windows' starts and ends must never decrease.
    """
    first = starts[0]
    values = features[first : ends[-1]]
    totals = np.zeros((len(values) + 1, 1 + squares, values.shape[1]))
    totals[1:] = values[:, None]
    totals[:, 1:] **= 2
    np.cumsum(totals, axis=0, out=totals)
    sums: np.ndarray = totals[ends - first]
    sums -= totals[starts - first]
    return sums


@dataclass
class SlidingCmvnOptions:
    cmn_window: int = option(600, "Number of frames in the window")
    min_cmn_window: int = option(100, "Fewest frames in a window that is not centred")
    center: bool = option(False, "Centre the window on the frame; if false, it ends there")
    norm_vars: bool = option(False, "Also scale to a variance of 1")
    max_warnings: int = option(5, "Most frames of no variance to name in an utterance; -1 is all")

    def check(self) -> None:
        if self.cmn_window < 1:
            raise UsageError(f"--cmn-window={self.cmn_window} must be at least 1")


def _sliding_windows(n_frames: int, options: SlidingCmvnOptions) -> tuple[np.ndarray, np.ndarray]:
    frames, size = np.arange(n_frames), options.cmn_window
    if options.center:
        starts = np.maximum(frames - size // 2, 0)
        ends = starts + size
    else:
        starts = np.maximum(frames - size, 0)
        ends = np.maximum(frames + 1, options.min_cmn_window)
    overhang = np.maximum(ends - n_frames, 0)
    return np.maximum(starts - overhang, 0), ends - overhang


def sliding_cmvn(features: np.ndarray, options: SlidingCmvnOptions, key: str = "") -> np.ndarray:
    """Each frame normalized by its own window. `key` names the utterance in warnings."""
    options.check()
    starts, ends = _sliding_windows(len(features), options)
    result = np.empty(features.shape, np.float32)
    flat = np.zeros(len(features), bool)
    for first in range(0, len(features), _BLOCK_FRAMES):
        block = slice(first, first + _BLOCK_FRAMES)
        counts = ends[block] - starts[block]
        moments = _window_sums(features, starts[block], ends[block], options.norm_vars)
        moments /= counts[:, None, None]
        centred = features[block] - moments[:, 0]
        if options.norm_vars:
            variance = moments[:, 1] - moments[:, 0] ** 2
            flat[block] = (variance.min(axis=1) < _SLIDING_VARIANCE_FLOOR) & (counts > 1)
            centred /= np.sqrt(np.maximum(variance, _SLIDING_VARIANCE_FLOOR))
        result[block] = centred
    most_warnings = options.max_warnings if options.max_warnings >= 0 else None
    for frame in np.flatnonzero(flat)[:most_warnings]:
        log.warn(f"{key}: a feature is constant in the window of frame {frame}")
    return result


@dataclass
class OnlineCmvnOptions:
    cmn_window: int = option(600, "Number of frames, up to the current one, that set the mean")
    speaker_frames: int = option(
        600, "Most frames' worth of the speaker's earlier utterances that fill a short window"
    )
    global_frames: int = option(200, "Most frames' worth of global statistics that fill the rest")
    norm_means: bool = option(True, "Subtract the mean")
    norm_vars: bool = option(False, "Also scale to a variance of 1")
    skip_dims: str = option("", "Columns to leave as they are, such as 13:14:15")

    def check(self) -> None:
        cmvn.check_modes(self.norm_means, self.norm_vars)
        cmvn.parse_skip_dims(self.skip_dims)
        if self.cmn_window < 1:
            raise UsageError(f"--cmn-window={self.cmn_window} must be at least 1")


def check_global_stats(stats: np.ndarray, options: OnlineCmvnOptions) -> None:
    cmvn.check_stats(stats, stats.shape[1] - 1, options.norm_vars)
    if stats[0, -1] <= 0:
        raise NnetkitError("the global CMVN statistics count no frames")


class OnlineCmvn:
    """Normalizes one speaker's frames as they arrive, by those that came before.

    Early in an utterance, the speaker's statistics and then the global ones fill the window.
    """

    def __init__(self, options: OnlineCmvnOptions, global_stats: np.ndarray) -> None:
        options.check()
        check_global_stats(global_stats, options)
        self._options, self._global = options, global_stats
        self._skip_dims = cmvn.parse_skip_dims(options.skip_dims)
        self.dim: int = global_stats.shape[1] - 1
        self._speaker = np.zeros((2, self.dim + 1))  # statistics of the earlier utterances
        self._utterance = np.zeros((2, self.dim + 1))
        self._history = np.empty((0, self.dim), np.float32)  # the last window's frames

    def accept(self, features: np.ndarray) -> np.ndarray:
        """The utterance's next frames, normalized."""
        result = np.empty((len(features), self.dim), np.float32)
        if len(features) and features.shape[1] != self.dim:
            cmvn.check_stats(self._global, features.shape[1])
        for first in range(0, len(features), _BLOCK_FRAMES):
            block = features[first : first + _BLOCK_FRAMES]
            result[first : first + _BLOCK_FRAMES] = self._normalized(block)
            self._utterance += cmvn.cmvn_stats(block)
        return result

    def end_utterance(self, max_remembered_frames: float = np.inf) -> None:
        """Add the utterance to the speaker's statistics, and start another."""
        self._speaker += self._utterance
        if self._speaker[0, -1] > max_remembered_frames:
            self._speaker *= max_remembered_frames / self._speaker[0, -1]
        self._utterance[:] = 0
        self._history = self._history[:0]

    def _normalized(self, block: np.ndarray) -> np.ndarray:
        options, size = self._options, self._options.cmn_window
        if not options.norm_means:
            return block
        frames = np.concatenate([self._history, block])
        ends = np.arange(len(self._history), len(frames)) + 1
        self._history = frames[-size:]
        counts = np.minimum(ends, size).astype(float)
        sums = _window_sums(frames, np.maximum(ends - size, 0), ends, options.norm_vars)
        # The first frames of an utterance have short windows, which other statistics fill up.
        short = slice(np.count_nonzero(ends < size))
        for stats, most in (
            (self._speaker, min(options.speaker_frames, self._speaker[0, -1])),
            (self._global, options.global_frames),
        ):
            if most > 0:
                borrowed = np.minimum(size - counts[short], most)
                averages = stats[: sums.shape[1], :-1] / stats[0, -1]
                sums[short] += borrowed[:, None, None] * averages
                counts[short] += borrowed
        return cmvn.normalized(block, sums, counts, self._skip_dims)
