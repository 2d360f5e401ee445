"""Voice activity from the log energy in the features' first column."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.errors import UsageError
from nnetkit.base.options import option


@dataclass
class VadOptions:
    vad_energy_threshold: float = option(5.0, "Log energy that a loud frame exceeds")
    vad_energy_mean_scale: float = option(
        0.5, "Share of the utterance's mean log energy to add to the threshold"
    )
    vad_frames_context: int = option(0, "Frames on each side that vote on a frame")
    vad_proportion_threshold: float = option(0.6, "Share of the voters that must be loud")

    def check(self) -> None:
        if self.vad_energy_mean_scale < 0 or self.vad_frames_context < 0:
            raise UsageError("--vad-energy-mean-scale and --vad-frames-context cannot be negative")
        if not 0 < self.vad_proportion_threshold < 1:
            raise UsageError("--vad-proportion-threshold must lie between 0 and 1")


def voiced_frames(features: np.ndarray, options: VadOptions) -> np.ndarray:
    """True for each frame that is judged to be speech."""
    options.check()
    if not features.size:
        return np.zeros(0, bool)
    energy, context = features[:, 0], options.vad_frames_context
    mean = energy.mean(dtype=np.float64)
    threshold = np.float32(options.vad_energy_threshold + options.vad_energy_mean_scale * mean)
    loud_before = np.concatenate([[0], np.cumsum(energy > threshold)])
    frames = np.arange(len(energy))
    starts, ends = np.maximum(frames - context, 0), np.minimum(frames + context + 1, len(energy))
    # Single precision decides ties, such as 3 of 5 against 0.6, as Kaldi does.
    needed = (ends - starts).astype(np.float32) * np.float32(options.vad_proportion_threshold)
    voiced: np.ndarray = loud_before[ends] - loud_before[starts] >= needed
    return voiced
