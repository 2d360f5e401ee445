"""Words from audio that is still being spoken, each given once and as early as is safe."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np

from nnetkit.asr.channels import chosen_channel
from nnetkit.asr.live_channels import LiveChannelSplitter
from nnetkit.asr.recognizer import Recognizer
from nnetkit.asr.results import Segment, Word
from nnetkit.asr.transcription import Transcriber, note_resampling
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError
from nnetkit.io.audio import Wave

_LOOK_SECONDS = 1.0  # of audio between two looks at the lattice
_SETTLED_SECONDS = 1.0  # that must have followed a word
_SURE = 0.999
_REMEMBERED_SEGMENTS = 50


class NewWords(NamedTuple):
    words: list[Word]
    channel: int
    ends_utterance: bool


class LiveRecognizer:
    """A recognizer for each channel that has a sound of its own."""

    def __init__(self, transcriber: Transcriber, rate: float, channels: int) -> None:
        self.rate, self._transcriber = rate, transcriber
        self._splitter = None
        self._tracks: dict[int, Recognizer] = {}
        self._given: deque[Segment] = deque(maxlen=_REMEMBERED_SEGMENTS)
        if channels > 1 and transcriber.channel < 0:
            self._splitter = LiveChannelSplitter(rate, channels)
        else:
            self._add_track(max(transcriber.channel, 0), 0.0)

    def _add_track(self, channel: int, start_time: float) -> None:
        self._tracks[channel] = Recognizer(
            self._transcriber.model,
            self.rate,
            alternatives=self._transcriber.alternatives,
            decoder=self._transcriber.decoder,
            start_time=start_time,
        )

    def accept(self, samples: FloatArray) -> list[Segment]:
        """The utterances that ended. `samples` has a row for each channel."""
        if self._splitter:
            self._splitter.add(samples)
            return self._accept_blocks(is_over=False)
        (channel,) = self._tracks
        return self._told({channel: self._tracks[channel].accept(chosen_channel(samples, channel))})

    def finish(self) -> list[Segment]:
        segments = self._accept_blocks(is_over=True)
        return segments + self._told({at: track.finish() for at, track in self._tracks.items()})

    def settled_words(self) -> NewWords:
        """Those of the utterance under way that have no rival. Two speakers' would be mixed up."""
        if len(self._tracks) != 1:
            return NewWords([], 0, False)
        ((channel, track),) = self._tracks.items()
        partial = track.partial_segment()
        latest = partial.end - _SETTLED_SECONDS
        words = takewhile(lambda w: w.end <= latest and (w.confidence or 0) >= _SURE, partial.words)
        return NewWords(list(words), channel, False)

    def _accept_blocks(self, is_over: bool) -> list[Segment]:
        segments = []
        while self._splitter and (block := self._splitter.next_block(is_over)) is not None:
            for channel in sorted(block.keys() - self._tracks.keys()):
                self._add_track(channel, self._splitter.seconds - len(block[channel]) / self.rate)
            segments += self._told({at: self._tracks[at].accept(block[at]) for at in block})
        return segments

    def _told(self, by_channel: dict[int, list[Segment]]) -> list[Segment]:
        """In order, and without the words that another track has given, or hears much better."""
        ended = [each._replace(channel=at) for at in by_channel for each in by_channel[at]]
        if self._splitter and len(self._tracks) > 1 and any(each.words for each in ended):
            under_way = [
                Segment(track.partial_words(), 0, 0, channel=at)
                for at, track in self._tracks.items()
            ]
            ended = self._splitter.crosstalk.removed(ended, self._given, under_way)
        self._given += (each for each in ended if each.words)
        return sorted(ended, key=lambda each: each.words[0].start if each.words else each.start)


def live_recognizer(
    transcriber: Transcriber, waves: Iterator[Wave], name: str
) -> tuple[LiveRecognizer, Iterator[FloatArray]]:
    """A recognizer for audio like the first piece, and the samples to give it."""
    model = transcriber.model
    model.check_runs_live()
    first = next(waves, Wave(np.zeros((1, 0), np.float32), model.pipeline.rate))
    if first.rate != model.pipeline.rate:
        note_resampling(name, first.rate, model.pipeline.rate)
    recognizer = LiveRecognizer(transcriber, first.rate, len(first.samples))
    return recognizer, (wave.samples for wave in chain([first], waves))


def live_segments(recognizer: LiveRecognizer, pieces: Iterable[FloatArray]) -> Iterator[Segment]:
    """Each utterance that has words, when it has ended."""
    try:
        for samples in pieces:
            yield from _spoken(recognizer.accept(samples))
    except NnetkitError:  # what was said before the audio broke off is not lost
        yield from _spoken(recognizer.finish())
        raise
    yield from _spoken(recognizer.finish())


def _spoken(segments: list[Segment]) -> Iterator[Segment]:
    return (part for each in segments for part in each.between_pauses())


def live_words(recognizer: LiveRecognizer, pieces: Iterable[FloatArray]) -> Iterator[NewWords]:
    """A word cannot be taken back, so before its endpoint it comes only if it has no rival."""
    given_until: dict[int, float] = {}
    for words, channel, ends_utterance in _words_so_far(recognizer, pieces):
        fresh = [word for word in words if word.middle >= given_until.get(channel, 0.0)]
        if fresh:
            given_until[channel] = fresh[-1].end
        yield NewWords(fresh, channel, ends_utterance)


def _words_so_far(recognizer: LiveRecognizer, pieces: Iterable[FloatArray]) -> Iterator[NewWords]:
    fed, look_samples = 0, max(round(_LOOK_SECONDS * recognizer.rate), 1)
    try:
        for samples in pieces:
            while samples.size:  # looks are at fixed places, so the pieces' sizes do not matter
                count = min(look_samples - fed % look_samples, samples.shape[1])
                yield from _whole(recognizer.accept(samples[:, :count]))
                samples, fed = samples[:, count:], fed + count
                if fed % look_samples == 0:
                    yield recognizer.settled_words()
    except NnetkitError:  # what was said before the audio broke off is not lost
        yield from _whole(recognizer.finish())
        raise
    yield from _whole(recognizer.finish())


def _whole(segments: list[Segment]) -> Iterator[NewWords]:
    return (NewWords(each.words, each.channel, True) for each in segments)
