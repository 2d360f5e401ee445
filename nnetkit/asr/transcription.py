"""Transcribes whole recordings: short ones in batches, long ones a block at a time."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import chain, islice
from typing import TYPE_CHECKING, Any, NamedTuple

from nnetkit.asr.batched import BatchedRecognizer, advance_batched
from nnetkit.asr.channels import ChannelSplitter, chosen_channel
from nnetkit.asr.model import SpeechModel
from nnetkit.asr.recordings import BLOCK_SECONDS, Recording
from nnetkit.asr.results import Segment, Transcript
from nnetkit.asr.segmenter import Segmenter, WordDecoder
from nnetkit.asr.turns import Turns
from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located
from nnetkit.base.threads import map_in_order
from nnetkit.io.audio import Wave
from nnetkit.runtime.inference import frames_per_batch

if TYPE_CHECKING:  # streams load the compiler, which batches with cached plans do without
    from nnetkit.asr.recognizer import Recognizer

_BATCH_RECORDINGS = 256
# Each number of streams needs a compilation of its own, which only many recordings repay.
_BATCH_STREAMS, _SINGLE_STREAMS = 8, 300
_BATCH_RUNS = 8  # the audio of a batch fills so many runs of the network
_WORTH_SHARING_S = 30  # less audio does not repay starting threads and their memory


class Transcriber(NamedTuple):
    """A model, and what is asked of it. The results do not depend on the number of threads."""

    model: SpeechModel
    channel: int = -1  # -1 is all the speech of all channels
    confidences: bool = True
    alternatives: int = 0
    threads: int = 1
    decoder: WordDecoder | None = None  # in place of the model's own
    mono_decoder: WordDecoder | None = None  # in place of that, for a recording of one channel

    def transcribe(self, recordings: Iterable[Recording]) -> Iterator[Transcript | NnetkitError]:
        """In order. A recording that cannot be used gives its error, and harms no other."""
        stop, turns = threading.Event(), Turns()
        batches = self._batches(iter(recordings), turns)
        if self.threads > 1:
            return self._in_threads(batches, stop, turns)
        return (result for batch in batches for result in self._run(batch, stop, turns))

    def _in_threads(
        self, batches: Iterator[list[Recording]], stop: threading.Event, turns: Turns
    ) -> Iterator[Transcript | NnetkitError]:
        """Each thread takes a batch. If there is only one, they share it, unless it is short."""
        first = list(islice(batches, 2))
        if len(first) == 1 and sum(each.first_seconds for each in first[0]) < _WORTH_SHARING_S:
            yield from self._run(first[0], stop, turns)
            return
        if len(first) == 1:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(self.threads) as pool:
                yield from self._run(first[0], stop, turns, pool.map)
            return
        run = partial(self._run, stop=stop, turns=turns)
        with closing(map_in_order(run, chain(first, batches), self.threads, stop.set)) as done:
            yield from chain.from_iterable(done)

    def _batches(self, recordings: Iterator[Recording], turns: Turns) -> Iterator[list[Recording]]:
        taken, noted_rates = 0, {self.model.pipeline.rate}
        while batch := turns.run("reading", self._next_batch(recordings, taken, noted_rates)):
            taken += len(batch)
            yield batch

    def _next_batch(
        self, recordings: Iterator[Recording], taken: int, noted_rates: set[float]
    ) -> Iterator[Recording]:
        model, most = self.model, _BATCH_RECORDINGS
        if model.files_run_as_streams:
            most = 1 if taken < _SINGLE_STREAMS else _BATCH_STREAMS
        seconds_left = _BATCH_RUNS * frames_per_batch(model.backend) * model.pipeline.frame_shift
        for recording in islice(recordings, most):
            if recording.rate not in noted_rates and recording.first_seconds:
                noted_rates.add(recording.rate)
                note_resampling(recording.source, recording.rate, model.pipeline.rate)
            yield recording
            seconds_left -= recording.first_seconds
            if recording.is_long or seconds_left <= 0:
                return

    def _run(
        self,
        batch: list[Recording],
        stop: threading.Event,
        turns: Turns,
        shared_map: Callable[..., Iterable[Any]] | None = None,
    ) -> list[Transcript | NnetkitError]:
        """With `shared_map`, all the threads work on this batch."""
        unfinished = everyone = [_InProgress(self, recording) for recording in batch]
        while unfinished and not stop.is_set():
            turns.map(_InProgress.feed_block, unfinished)
            tracks: list[Any] = [track for each in unfinished for track in each.tracks.values()]
            if self.model.files_run_as_streams:
                from nnetkit.asr.recognizer import advance

                advance(tracks, shared_map or map)
            else:
                advance_batched(tracks, shared_map or turns.map, self.threads if shared_map else 1)
            unfinished = [each for each in unfinished if not each.has_ended]
        return [each.error or each.transcript() for each in everyone]

    def new_track(
        self, rate: float, start_time: float, is_mono: bool = False
    ) -> Recognizer | BatchedRecognizer:
        model, endpointing = self.model, self.model.options.do_endpointing
        decoder = (self.mono_decoder if is_mono else None) or self.decoder or model.decoder
        asked: dict[str, Any] = {"confidences": self.confidences, "alternatives": self.alternatives}
        if model.files_run_as_streams:
            from nnetkit.asr.recognizer import Recognizer

            return Recognizer(
                model,
                rate,
                endpointing=endpointing,
                decoder=decoder,
                start_time=start_time,
                **asked,
            )
        endpoint = model.options.endpoint if endpointing else None
        segmenter = Segmenter(
            decoder, endpoint, model.frames_per_check, start_time=start_time, **asked
        )
        return BatchedRecognizer(model, rate, segmenter)


def note_resampling(source: str, rate: float, wanted: float) -> None:
    note = f"resampling {source}, and any other audio at {rate:g} Hz, to {wanted:g} Hz"
    if rate < wanted:
        log.warn(f"{note}; it lacks high frequencies that the model expects")
    else:
        log.info(note)


class _InProgress:
    """One recording, with a recognizer for each of its channels that has a sound of its own."""

    def __init__(self, transcriber: Transcriber, recording: Recording) -> None:
        self._transcriber, self._recording = transcriber, recording
        self._splitter = ChannelSplitter(recording.rate)
        self._seconds = 0.0
        self.tracks: dict[int, Recognizer | BatchedRecognizer] = {}
        self.has_ended = False
        self.error: NnetkitError | None = None

    def feed_block(self) -> None:
        try:
            block = next(self._recording.blocks)
            with located(self._recording.source):
                self._feed(block)
        except NnetkitError as error:
            self.error, self.has_ended, self.tracks = error, True, {}

    def _feed(self, block: Wave) -> None:
        if (chosen := self._transcriber.channel) >= 0:
            split = {chosen: chosen_channel(block.samples, chosen)}
        else:
            split = self._splitter.split(block.samples)
        self.has_ended = block.duration < BLOCK_SECONDS
        for channel, samples in split.items():
            if channel not in self.tracks:
                is_mono = len(block.samples) == 1
                self.tracks[channel] = self._transcriber.new_track(
                    block.rate, self._seconds, is_mono
                )
            self.tracks[channel].feed(samples)
            if self.has_ended:
                self.tracks[channel].feed_end()
        self._seconds += block.duration

    def transcript(self) -> Transcript:
        segments: list[Segment] = [
            segment._replace(channel=channel)
            for channel, track in self.tracks.items()
            for segment in track.pop_segments()
        ]
        for each in segments:
            if each.problem:
                span = f"from {each.start:.2f} to {each.end:.2f} s"
                log.warn(f"{self._recording.source} {span} {each.problem}")
        segments = self._splitter.without_crosstalk(segments)
        spoken = [part for each in segments for part in each.between_pauses()]
        spoken.sort(key=lambda each: (each.start, each.channel))
        return Transcript(self._recording.key, spoken, self._seconds)
