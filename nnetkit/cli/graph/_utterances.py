"""The audio and transcripts of a data folder, read so that a bad utterance harms no other."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from nnetkit.asr.channels import chosen_channel
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, located, quoted
from nnetkit.cli.features import extract_segments
from nnetkit.features.segments import read_segments
from nnetkit.io.audio import WAVE, Wave
from nnetkit.io.scripts import ValueLoader
from nnetkit.recipe.data_folder import read_keyed_file

_ANY_LENGTH = extract_segments.Options(min_segment_length=0)


class Excerpt(NamedTuple):
    """Where an utterance lies in its recording."""

    recording: str
    channel: int
    start: float
    duration: float


class Utterances:
    """`channel` is the one to hear where `segments` names none; -1 is the mean of all."""

    def __init__(self, folder: Path, channel: int) -> None:
        if not folder.is_dir():
            raise NnetkitError(f"{folder} is no folder; expected one with wav.scp and text")
        self.text = read_keyed_file(folder, "text")
        self._recordings = self._sources = read_keyed_file(folder, "wav.scp")
        self._segments = {}
        if (folder / "segments").exists():
            self._sources = read_keyed_file(folder, "segments")
            self._segments = {each.key: each for each in read_segments(str(self._sources.path))}
        self.keys = list(self.text.lines | self._sources.lines)
        self._channel = channel
        self._loader = ValueLoader(WAVE, str(self._recordings.path), True)
        self._last: tuple[str, int, Wave] | None = None  # the next segment is likely from it too

    def close(self) -> None:
        self._loader.close()

    def transcript(self, key: str) -> list[str]:
        for own, other in ((self.text, self._sources), (self._sources, self.text)):
            if key not in other.lines:
                raise own.error(key, f"{other.path} has no line for it")
        return self.text.words(key)

    def audio(self, key: str) -> tuple[FloatArray, float, Excerpt]:
        """The samples, their rate, and where they come from."""
        segment = self._segments.get(key)
        recording = segment.recording if segment else key
        if recording not in self._recordings.lines:
            missing = f"{self._recordings.path} has no recording {quoted(recording)}"
            raise self._sources.error(key, missing)
        channel = segment.channel if segment and segment.channel is not None else self._channel
        # Without segments, the loader's own errors name the utterance.
        with located(self._sources.place(key)) if segment else nullcontext():
            wave = self._mono(recording, channel)
            if segment:
                wave = extract_segments.cut(wave, segment._replace(channel=0), _ANY_LENGTH)
        start = segment.start if segment else 0.0
        return wave.samples[0], wave.rate, Excerpt(recording, max(channel, 0), start, wave.duration)

    def _mono(self, recording: str, channel: int) -> Wave:
        if not self._last or self._last[:2] != (recording, channel):
            samples, rate = self._loader.load(self._recordings.lines[recording])
            with located(self._recordings.place(recording)):
                mono = chosen_channel(samples, channel) if channel >= 0 else samples.mean(axis=0)
            self._last = recording, channel, Wave(mono[None], rate)
        return self._last[2]
