"""The options of compute-kaldi-pitch-feats and process-kaldi-pitch-feats."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass

from nnetkit.base.errors import UsageError
from nnetkit.base.options import option
from nnetkit.features.transforms import MAX_CONTEXT

MAX_FILTER_WIDTH = 100


@dataclass
class PitchOptions:
    sample_frequency: float = option(16000.0, "Sample rate that the audio must have, in Hz")
    frame_length: float = option(25.0, "Length of a frame, in milliseconds")
    frame_shift: float = option(10.0, "Time from one frame to the next, in milliseconds")
    snip_edges: bool = option(
        True, "Keep only frames that start and end inside the audio; if false, pad it with zeros"
    )
    preemphasis_coefficient: float = option(0.0, "Share of the previous sample to subtract")
    min_f0: float = option(50.0, "Lowest pitch to look for, in Hz")
    max_f0: float = option(400.0, "Highest pitch to look for, in Hz")
    soft_min_f0: float = option(10.0, "A pitch costs more the nearer it is to this, in Hz")
    penalty_factor: float = option(0.1, "Weight of the squared change in log pitch between frames")
    delta_pitch: float = option(0.005, "Relative step from one candidate pitch to the next")
    lowpass_cutoff: float = option(1000.0, "Highest frequency that is used, in Hz")
    lowpass_filter_width: int = option(1, "Zero crossings on each side of the low-pass filter")
    resample_frequency: float = option(4000.0, "Sample rate of the filtered audio, in Hz")
    upsample_filter_width: int = option(
        5, "Zero crossings of the filter that interpolates the NCCF"
    )
    nccf_ballast: float = option(7000.0, "Higher values give quiet frames less say in the pitch")
    nccf_ballast_online: bool = option(
        False, "Judge a frame's loudness by the audio up to it alone"
    )
    frames_per_chunk: int = option(
        0, "Take the audio in chunks of so many frames, as a live decoder does; 0 takes it whole"
    )
    simulate_first_pass_online: bool = option(
        False, "Write each frame as it was known after its chunk, rather than at the end"
    )
    max_frames_latency: int = option(
        0, "In a first pass, most frames to hold back while their pitch may still change"
    )
    recompute_frame: int = option(
        500, "With chunks, search again at this frame, when the loudness is better known"
    )

    def check(self) -> None:
        _check_finite(self)
        rates = (self.sample_frequency, self.resample_frequency)
        if not max(rates) / 1000 <= self.lowpass_cutoff <= min(rates) / 2 or min(rates) < 1:
            raise UsageError(
                "--lowpass-cutoff must be from a thousandth to a half of "
                "--sample-frequency and of --resample-frequency"
            )
        if not 0 < self.min_f0 <= self.max_f0:
            raise UsageError("--min-f0 must be positive, and no higher than --max-f0")
        widths = (self.lowpass_filter_width, self.upsample_filter_width)
        if min(widths) < 1 or max(widths) > MAX_FILTER_WIDTH:
            raise UsageError(f"the widths of the filters must be from 1 to {MAX_FILTER_WIDTH}")
        if min(self.penalty_factor, self.nccf_ballast, self.frames_per_chunk) < 0:
            raise UsageError(
                "--penalty-factor, --nccf-ballast and --frames-per-chunk cannot be negative"
            )


@dataclass
class ProcessPitchOptions:
    add_pov_feature: bool = option(True, "Write a measure of the probability of voicing")
    add_normalized_log_pitch: bool = option(True, "Write the log pitch less its mean nearby")
    add_delta_pitch: bool = option(True, "Write the time derivative of the log pitch")
    add_raw_log_pitch: bool = option(False, "Write the log pitch")
    pov_scale: float = option(2.0, "Multiply the voicing feature by this")
    pov_offset: float = option(0.0, "Then add this to it")
    pitch_scale: float = option(2.0, "Multiply the normalized log pitch by this")
    normalization_left_context: int = option(75, "Earlier frames that count for the mean")
    normalization_right_context: int = option(75, "Later frames that count for the mean")
    delta_window: int = option(2, "Frames on each side that the derivative looks at")
    delta_pitch_noise_stddev: float = option(
        0.005, "Noise for the derivative, which hides the steps between candidate pitches"
    )
    delta_pitch_scale: float = option(10.0, "Multiply the derivative by this")
    delay: int = option(0, "Shift the features later by so many frames")

    @property
    def dim(self) -> int:
        return (
            self.add_pov_feature
            + self.add_normalized_log_pitch
            + self.add_delta_pitch
            + self.add_raw_log_pitch
        )

    def check(self) -> None:
        _check_finite(self)
        if not self.dim:
            raise UsageError("at least one of the four --add-* options must be true")
        if min(self.normalization_left_context, self.normalization_right_context) < 0:
            raise UsageError("the --normalization-*-context options cannot be negative")
        if not (0 <= self.delay <= MAX_CONTEXT and 1 <= self.delta_window <= MAX_CONTEXT):
            raise UsageError(
                f"--delay must be from 0, and --delta-window from 1, up to {MAX_CONTEXT}"
            )


def _check_finite(options: PitchOptions | ProcessPitchOptions) -> None:
    if not all(math.isfinite(value) and abs(value) < 1e12 for value in astuple(options)):
        raise UsageError("the pitch options must be finite, and below 1e12")
