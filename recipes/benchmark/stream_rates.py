"""stream_rates.py MODEL FEATURES: the time of each chunk, for one stream and for a batch."""

from __future__ import annotations

import sys
import time

import numpy as np

import nnetkit

CHUNK, STEP, STREAMS = 21, 3, 32


def chunk_seconds(model: nnetkit.Model, frames: np.ndarray, count: int) -> np.ndarray:
    """The frames are shared out among the streams. Start-up is not counted."""
    streams = [model.stream(CHUNK, frame_subsampling_factor=STEP) for _ in range(count)]
    steps = len(frames) // (count * CHUNK)
    seconds = []
    for chunks in frames[: steps * count * CHUNK].reshape(steps, count, CHUNK, -1):
        start = time.perf_counter()
        nnetkit.feed_streams(dict(zip(streams, chunks)))
        seconds.append(time.perf_counter() - start)
    return np.array(seconds[6:])


def main(path: str, rspecifier: str) -> None:
    model = nnetkit.load(path)
    utterances = [frames for _, frames in nnetkit.TableReader(rspecifier)]
    frames, offline = np.concatenate(utterances), []
    for _ in range(2):
        start = time.perf_counter()
        model(utterances, frame_subsampling_factor=STEP)
        offline.append(len(frames) / (time.perf_counter() - start))
    for count in (1, STREAMS):
        seconds = chunk_seconds(model, frames, count)
        median, slow = 1e3 * np.percentile(seconds, [50, 99])
        share = count * CHUNK / seconds.mean() / max(offline)
        print(
            f"  {count:2} in a batch: median {median:.2f} ms, 99th percentile {slow:.2f} ms, "
            f"{share:.0%} of the offline rate"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
