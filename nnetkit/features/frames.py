"""Where the frames of a signal lie, and the window that shapes them."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from nnetkit.base.errors import UsageError
from nnetkit.base.options import ignored_option, option

MAX_FRAME_SAMPLES = 1 << 16
_WINDOW_TYPES = ("povey", "hamming", "hanning", "sine", "blackman", "rectangular")


@dataclass
class FrameOptions:
    sample_frequency: float = option(16000.0, "Sample rate that the audio must have, in Hz")
    frame_length: float = option(25.0, "Length of a frame, in milliseconds")
    frame_shift: float = option(10.0, "Time from one frame to the next, in milliseconds")
    dither: float = option(1.0, "Standard deviation of the noise added to each sample; 0 adds none")
    preemphasis_coefficient: float = option(0.97, "Share of the previous sample to subtract")
    remove_dc_offset: bool = option(True, "Subtract each frame's mean sample")
    window_type: str = option("povey", "Shape of the window", choices=_WINDOW_TYPES)
    blackman_coeff: float = option(0.42, "The constant term of the blackman window")
    round_to_power_of_two: bool = option(True, "Pad frames with zeros up to a power of two")
    snip_edges: bool = option(
        True, "Keep only frames that lie inside the audio; if false, mirror the audio at its ends"
    )
    allow_downsample: bool = option(False, "Resample audio whose rate is above --sample-frequency")
    allow_upsample: bool = option(False, "Resample audio whose rate is below --sample-frequency")
    max_feature_vectors: int = ignored_option(-1, "it is for Kaldi's online decoders")


class Framing:
    """Frame positions in samples."""

    def __init__(self, options: FrameOptions) -> None:
        self.length = _in_samples(options, "--frame-length", options.frame_length, fewest=2)
        self.shift = _in_samples(options, "--frame-shift", options.frame_shift, fewest=1)
        self.fft_size = self.length
        if options.round_to_power_of_two:
            self.fft_size = 1 << (self.length - 1).bit_length()
        if self.fft_size % 2:
            raise UsageError(
                f"a frame has an odd number of samples ({self.length}); "
                "change --frame-length or set --round-to-power-of-two=true"
            )
        self._snip_edges = options.snip_edges
        self._origin = 0 if options.snip_edges else self.shift // 2 - self.length // 2

    def start(self, frame: int) -> int:
        """The frame's first sample; negative if it reaches into the mirrored signal."""
        return self._origin + frame * self.shift

    def count(self, n_samples: int) -> int:
        if not self._snip_edges:
            return (n_samples + self.shift // 2) // self.shift
        return max(0, (n_samples - self.length) // self.shift + 1)


def _in_samples(options: FrameOptions, flag: str, milliseconds: float, fewest: int) -> int:
    # Kaldi holds both options in single precision, which decides how the product rounds down.
    with np.errstate(over="ignore"):
        rate, time = np.array([options.sample_frequency, milliseconds], np.float32).tolist()
    samples = rate * 0.001 * time
    if rate <= 0 or not fewest <= samples <= MAX_FRAME_SAMPLES:
        raise UsageError(
            f"{flag}={milliseconds:g} at --sample-frequency={rate:g} is {samples:g} samples; "
            f"it must be from {fewest} to {MAX_FRAME_SAMPLES}"
        )
    return int(samples)


def window(options: FrameOptions, length: int) -> np.ndarray:
    angle = np.linspace(0, 2 * np.pi, length)
    hann = 0.5 - 0.5 * np.cos(angle)
    shapes = {
        "povey": hann**0.85,
        "hamming": 0.08 + 0.92 * hann,
        "hanning": hann,
        "sine": np.sin(angle / 2),
        "blackman": hann + (0.5 - options.blackman_coeff) * (np.cos(2 * angle) - 1),
        "rectangular": np.ones(length),
    }
    if options.window_type not in shapes:
        raise UsageError(f"--window-type must be one of {', '.join(_WINDOW_TYPES)}")
    return shapes[options.window_type]
