"""Pitch features of audio that arrives in pieces of any size, or whole."""

from __future__ import annotations

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import located
from nnetkit.features.pitch.extractor import PitchExtractor
from nnetkit.features.pitch.options import PitchOptions, ProcessPitchOptions
from nnetkit.features.pitch.processing import PitchProcessor
from nnetkit.features.pitch.tracking import PitchTracker
from nnetkit.features.resample import ResampleStream
from nnetkit.io.conf_file import ConfFile

_LIVE_FRAMES_PER_CHUNK = 10  # what Kaldi suggests for features that match online decoding
_SAMPLES_AT_ONCE = 1 << 18


class PitchStream:
    """The tracker is given chunks of --frames-per-chunk, however the audio is cut into pieces.

    With --simulate-first-pass-online frames come out after each chunk, and otherwise at the end.
    Without a processor they are (NCCF, pitch).
    """

    def __init__(self, extractor: PitchExtractor, processor: PitchProcessor | None = None) -> None:
        options = extractor.options
        self._extractor, self._processor = extractor, processor
        self._tracker = PitchTracker(extractor)
        self._resampling = ResampleStream(extractor.resampler)
        chunk = options.frames_per_chunk * options.sample_frequency * options.frame_shift / 1000
        self._chunk_size = int(chunk)  # 0 makes all the audio one chunk
        self._num_fed = self._num_tracked = 0  # samples, before resampling
        self._waiting: list[FloatArray] = []  # resampled, but not yet tracked
        self._num_raw_frames = 0  # given out without a processor

    def feed(self, samples: FloatArray) -> FloatArray:
        """One channel on the 16-bit scale. Returns the frames that have become ready."""
        self._num_fed += len(samples)
        for start in range(0, len(samples), _SAMPLES_AT_ONCE):
            self._waiting.append(self._resampling.feed(samples[start : start + _SAMPLES_AT_ONCE]))
        return np.concatenate([self._no_frames(), *self._track_whole_chunks()])

    def flush(self) -> FloatArray:
        self._waiting.append(self._resampling.flush())
        frames = self._track_whole_chunks()
        self._track_until(self._num_fed)
        self._tracker.accept(np.concatenate(self._waiting), is_last=True)
        return np.concatenate([*frames, self._ready_frames()])

    def _track_whole_chunks(self) -> list[FloatArray]:
        """A chunk waits for a sample after it, since the last chunk is treated differently."""
        frames = []
        while self._chunk_size and self._num_tracked + self._chunk_size < self._num_fed:
            if not self._track_until(self._num_tracked + self._chunk_size):
                break
            if self._extractor.options.simulate_first_pass_online:
                frames.append(self._ready_frames())
        return frames

    def _track_until(self, end: int) -> bool:
        """False if the resampler, which works in blocks, has not got that far."""
        filtered = self._extractor.count_filtered
        count = filtered(end) - filtered(self._num_tracked)
        if sum(map(len, self._waiting)) < count:
            return False
        waiting = np.concatenate(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
        self._tracker.accept(waiting[:count])
        self._waiting, self._num_tracked = [waiting[count:]], end
        return True

    def _no_frames(self) -> FloatArray:
        return np.zeros((0, self._processor.dim if self._processor else 2), np.float32)

    def _ready_frames(self) -> FloatArray:
        tracker, processor = self._tracker, self._processor
        if processor:
            track = tracker.track(processor.first_needed)
            frames = processor.next_features(track, tracker.has_ended)
            tracker.forget_before(processor.first_needed)
        else:
            frames = tracker.track(self._num_raw_frames)
            self._num_raw_frames += len(frames)
            tracker.forget_before(self._num_raw_frames)
        return frames


def pitch_of_recording(
    samples: FloatArray, extractor: PitchExtractor, processor: PitchProcessor | None = None
) -> FloatArray:
    stream = PitchStream(extractor, processor)
    return np.concatenate([stream.feed(samples), stream.flush()])


class ModelPitch:
    """The pitch that a model takes, from one file with both kinds of options. Streams share it.

    If `is_live`, frames come out as in Kaldi's online decoders, and otherwise at the end.
    """

    def __init__(self, conf: ConfFile, is_live: bool) -> None:
        self.options, self._processing = PitchOptions(), ProcessPitchOptions()
        conf.fill(self.options, self._processing)
        if is_live:
            self.options.frames_per_chunk = self.options.frames_per_chunk or _LIVE_FRAMES_PER_CHUNK
            self.options.simulate_first_pass_online = True
        self.dim = self._processing.dim
        with located(conf.source):
            self._processing.check()
            self._extractor = PitchExtractor(self.options)

    def new_stream(self) -> PitchStream:
        return PitchStream(self._extractor, PitchProcessor(self._processing))


class PitchAppender:
    """Holds back the other features of one stream until their pitch is known."""

    def __init__(self, pitch: ModelPitch) -> None:
        self._stream = pitch.new_stream()
        self._frames: list[FloatArray] = []
        self._pitch: FloatArray = np.zeros((0, pitch.dim), np.float32)

    def append(self, frames: FloatArray, samples: FloatArray, is_last: bool) -> FloatArray:
        """`frames` are the new ones that `samples` gave. If one kind has more, they are dropped."""
        self._frames.append(frames)
        ready = [self._pitch, self._stream.feed(samples)]
        pitch = np.concatenate([*ready, self._stream.flush()] if is_last else ready)
        frames = frames[:0]
        if len(pitch):
            waiting = np.concatenate(self._frames)
            frames, self._frames = waiting[: len(pitch)], [waiting[len(pitch) :]]
        self._pitch = pitch[len(frames) :]
        return np.hstack([frames, pitch[: len(frames)]])
