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

    def transcribe(self, recordings: Iterable[Recording]) -> Iterator[Transcript | NnetkitError]:
        """In order. A recording that cannot be used gives its error, and harms no other."""
        batches, stop = self._batches(recordings), threading.Event()
        if self.threads > 1:
            return self._in_threads(batches, stop)
        return (result for batch in batches for result in self._run(batch, stop))

    def _in_threads(
        self, batches: Iterator[list[Recording]], stop: threading.Event
    ) -> Iterator[Transcript | NnetkitError]:
        """Each thread takes a batch. If there is only one, they share it, unless it is short."""
        first = list(islice(batches, 2))
        if len(first) == 1 and sum(each.first_seconds for each in first[0]) < _WORTH_SHARING_S:
            yield from self._run(first[0], stop)
            return
        if len(first) == 1:
            from concurrent.futures import ThreadPoolExecutor

            with ThreadPoolExecutor(self.threads) as pool:
                yield from self._run(first[0], stop, pool.map, self.threads)
            return
        run = partial(self._run, stop=stop)
        with closing(map_in_order(run, chain(first, batches), self.threads, stop.set)) as done:
            yield from chain.from_iterable(done)

    def _batches(self, recordings: Iterable[Recording]) -> Iterator[list[Recording]]:
        model = self.model
        full = _BATCH_RUNS * frames_per_batch(model.backend) * model.pipeline.frame_shift
        batch: list[Recording] = []
        seconds, noted_rates = 0.0, {model.pipeline.rate}
        for number, recording in enumerate(recordings):
            most = _BATCH_RECORDINGS
            if model.files_run_as_streams:
                most = 1 if number < _SINGLE_STREAMS else _BATCH_STREAMS
            if recording.rate not in noted_rates and recording.first_seconds:
                noted_rates.add(recording.rate)
                note_resampling(recording.source, recording.rate, model.pipeline.rate)
            batch.append(recording)
            seconds += recording.first_seconds
            if recording.is_long or seconds >= full or len(batch) == most:
                yield batch
                batch, seconds = [], 0.0
        if batch:
            yield batch

    def _run(
        self,
        batch: list[Recording],
        stop: threading.Event,
        map_: Callable[..., Iterable[Any]] = map,
        threads: int = 1,
    ) -> list[Transcript | NnetkitError]:
        unfinished = everyone = [_InProgress(self, recording) for recording in batch]
        while unfinished and not stop.is_set():
            for each in unfinished:
                each.feed_block()
            tracks: list[Any] = [track for each in unfinished for track in each.tracks.values()]
            if self.model.files_run_as_streams:
                from nnetkit.asr.recognizer import advance

                advance(tracks, map_)
            else:
                advance_batched(tracks, map_, threads)
            unfinished = [each for each in unfinished if not each.has_ended]
        return [each.error or each.transcript() for each in everyone]

    def new_track(self, rate: float, start_time: float) -> Recognizer | BatchedRecognizer:
        model, endpointing = self.model, self.model.options.do_endpointing
        decoder = self.decoder or model.decoder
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
                self.tracks[channel] = self._transcriber.new_track(block.rate, self._seconds)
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
