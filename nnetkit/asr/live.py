"""Words from audio that is still being spoken, each given once and as early as is safe."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import chain, takewhile
from typing import NamedTuple

import numpy as np

from nnetkit.asr.channels import chosen_channel
from nnetkit.asr.recognizer import Recognizer
from nnetkit.asr.results import Segment, Word
from nnetkit.asr.transcription import Transcriber, note_resampling
from nnetkit.base.arrays import FloatArray
from nnetkit.io.audio import Wave

_LOOK_SECONDS = 1.0  # of audio between two looks at the lattice
_SETTLED_SECONDS = 1.0  # that must have followed a word
_SURE = 0.999


class NewWords(NamedTuple):
    words: list[Word]
    ends_utterance: bool


def live_recognizer(
    transcriber: Transcriber, waves: Iterator[Wave], name: str
) -> tuple[Recognizer, Iterator[FloatArray]]:
    """A recognizer at the rate of the first piece, and the samples to give it."""
    model = transcriber.model
    model.check_runs_live()
    first = next(waves, Wave(np.zeros((1, 0), np.float32), model.pipeline.rate))
    if first.rate != model.pipeline.rate:
        note_resampling(name, first.rate, model.pipeline.rate)
    recognizer = Recognizer(
        model, first.rate, alternatives=transcriber.alternatives, decoder=transcriber.decoder
    )
    return recognizer, _mono(chain([first], waves), transcriber.channel)


def _mono(waves: Iterable[Wave], channel: int) -> Iterator[FloatArray]:
    """One channel, or the mean of all. One in opposite phase to the first is turned over."""
    agreement = np.zeros(1)
    for samples, _ in waves:
        if channel >= 0 or len(samples) == 1:
            yield chosen_channel(samples, max(channel, 0))
        else:
            agreement = agreement + samples.astype(np.float64) @ samples[0]
            yield np.where(agreement[:, None] < 0, -samples, samples).mean(axis=0)


def live_segments(recognizer: Recognizer, pieces: Iterable[FloatArray]) -> Iterator[Segment]:
    """Each utterance that has words, when it has ended."""
    for samples in pieces:
        yield from _spoken(recognizer.accept(samples))
    yield from _spoken(recognizer.finish())


def _spoken(segments: list[Segment]) -> Iterator[Segment]:
    return (part for each in segments for part in each.between_pauses())


def live_words(recognizer: Recognizer, pieces: Iterable[FloatArray]) -> Iterator[NewWords]:
    """A word cannot be taken back, so before its endpoint it comes only if it has no rival."""
    given_until, fed = 0.0, 0
    look_samples = max(round(_LOOK_SECONDS * recognizer.sample_rate), 1)

    def new(words: Iterable[Word], ends_utterance: bool) -> NewWords:
        nonlocal given_until
        fresh = [word for word in words if word.middle >= given_until]
        given_until = fresh[-1].end if fresh else given_until
        return NewWords(fresh, ends_utterance)

    for samples in pieces:
        while len(samples):  # looks are at fixed places, so the pieces' sizes do not matter
            count = min(look_samples - fed % look_samples, len(samples))
            for segment in recognizer.accept(samples[:count]):
                yield new(segment.words, True)
            samples, fed = samples[count:], fed + count
            if fed % look_samples == 0:
                yield new(_settled(recognizer.partial_segment()), False)
    for segment in recognizer.finish():
        yield new(segment.words, True)


def _settled(partial: Segment) -> Iterator[Word]:
    latest = partial.end - _SETTLED_SECONDS
    return takewhile(lambda w: w.end <= latest and (w.confidence or 0) >= _SURE, partial.words)
