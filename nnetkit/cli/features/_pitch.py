"""What the two tools that track pitch share."""

from __future__ import annotations

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, UsageError
from nnetkit.cli.tables._entries import map_table
from nnetkit.features.pitch.extractor import PitchExtractor
from nnetkit.features.pitch.options import PitchOptions, ProcessPitchOptions
from nnetkit.features.pitch.processing import PitchProcessor
from nnetkit.features.pitch.stream import pitch_of_recording
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.holders import MATRIX


def compute_pitch(
    arguments: list[str], options: PitchOptions, processing: ProcessPitchOptions | None = None
) -> None:
    if options.simulate_first_pass_online and not options.frames_per_chunk:
        raise UsageError("--simulate-first-pass-online needs --frames-per-chunk")
    if processing:
        processing.check()
    extractor = PitchExtractor(options)

    def compute(key: str, wave: Wave) -> FloatArray:
        if wave.rate != options.sample_frequency:
            raise NnetkitError(
                f"the audio's sample rate is {wave.rate:.10g} Hz, but the pitch is set up for "
                f"{options.sample_frequency:.10g} Hz; set --sample-frequency={wave.rate:.10g}"
            )
        if len(wave.samples) > 1:
            log.warn(f"{key} has {len(wave.samples)} channels, and the first is used")
        processor = PitchProcessor(processing, key) if processing else None
        features = pitch_of_recording(wave.samples[0], extractor, processor)
        if not len(features):
            log.warn(f"{key} is shorter than one frame, so its features are empty")
        return features

    map_table(arguments[0], arguments[1], WAVE, compute, output=MATRIX)
