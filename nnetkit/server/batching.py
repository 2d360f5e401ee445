"""Threads that recognize. Each takes the streams that are waiting through the network together.

None waits for a batch to fill. A lone stream is served at once, and batches grow with the load,
which is when they save time.
"""

from __future__ import annotations

import asyncio
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from nnetkit.asr.model import SpeechModel
from nnetkit.asr.recognizer import Recognizer, advance
from nnetkit.asr.results import Word
from nnetkit.base.arrays import FloatArray
from nnetkit.runtime.sizes import rounded_up


@dataclass
class Turn:
    """A piece of one stream's audio, and what came of it. Without samples, the audio is over."""

    recognizer: Recognizer
    samples: FloatArray | None
    guess: list[Word] | None = None  # at the utterance under way; None if it is as it was
    error: Exception | None = None
    done: asyncio.Event = field(default_factory=asyncio.Event)

    @contextmanager
    def keeping_errors(self) -> Iterator[None]:
        """So that the failure of one stream does not reach the others of its batch."""
        try:
            yield
        except Exception as error:
            self.error = self.error or error


def run_turns(turns: Sequence[Turn]) -> None:
    """Each is of another stream."""
    turn_of = {turn.recognizer: turn for turn in turns}

    def search_each(search: Callable[..., None], ready: list[Recognizer], outputs: Any) -> list:
        for recognizer, output in zip(ready, outputs):
            with (turn := turn_of[recognizer]).keeping_errors():
                search(recognizer, output)
                turn.guess = [] if turn.samples is None else recognizer.partial_words()
        return []

    for turn in turns:
        with turn.keeping_errors():
            if turn.samples is None:
                turn.recognizer.feed_end()
            else:
                turn.recognizer.feed(turn.samples)
    try:
        advance([turn.recognizer for turn in turns if not turn.error], search_each)
    except Exception as error:  # of the network, which they all share
        for turn in turns:
            turn.error = turn.error or error


def warm_up(model: SpeechModel, max_batch: int) -> None:
    """Compile the network for each size of batch, so that no caller has to wait for that."""
    network, pipeline = model.stream_network, model.pipeline
    segments = len(network.stepper.plans.segments.taken)
    frames = (segments + 1) * network.layout.chunk + network.layout.right
    silence = np.zeros(round(frames * pipeline.frame_shift * pipeline.rate), np.float32)

    def run_each_size() -> None:
        for size in sorted({rounded_up(count, 2) for count in range(1, max_batch + 1)}):
            recognizers = [Recognizer(model) for _ in range(size)]
            for recognizer in recognizers:
                recognizer.feed(silence)
            advance(recognizers)

    with ThreadPoolExecutor(1) as pool:  # a thread's buffers end with it, and the plans stay
        pool.submit(run_each_size).result()


class Batcher:
    """Serves turns in the order of their arrival. Make and use it in the event loop."""

    def __init__(self, threads: int, max_batch: int) -> None:
        self._loop, self._max_batch = asyncio.get_running_loop(), max_batch
        self._waiting: queue.SimpleQueue[Turn | None] = queue.SimpleQueue()
        self._threads = [threading.Thread(target=self._work, daemon=True) for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    async def run(self, turn: Turn) -> None:
        self._waiting.put(turn)
        await turn.done.wait()
        if turn.error:
            raise turn.error

    def close(self) -> None:
        """Finish the turns that are waiting, and end the threads."""
        self._waiting.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        while self._run_next_batch():
            pass
        self._waiting.put(None)  # for the next thread

    def _run_next_batch(self) -> bool:
        """False once the batcher is closed."""
        taken = [self._waiting.get()]
        with suppress(queue.Empty):
            while len(taken) < self._max_batch:
                taken.append(self._waiting.get_nowait())
        turns = [turn for turn in taken if turn]
        run_turns(turns)
        self._loop.call_soon_threadsafe(_mark_done, turns)
        return len(turns) == len(taken)


def _mark_done(turns: Sequence[Turn]) -> None:
    for turn in turns:
        turn.done.set()
