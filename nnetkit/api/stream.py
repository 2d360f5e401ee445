"""A network that keeps its state between pieces of one utterance."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnetkit.api.arrays import as_floats, as_frames, placed, samples_from_bytes
from nnetkit.api.saved_stream import restore_stream, save_stream
from nnetkit.api.snapshot import Snapshot
from nnetkit.backends.interface import as_device, working
from nnetkit.base.arrays import FloatArray
from nnetkit.base.devices import to_host
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.looped import stream_layout
from nnetkit.features.pipeline import spectral_features
from nnetkit.features.spectral import SpectralFeatures
from nnetkit.features.stream import FeatureStream
from nnetkit.io.conf_file import ConfFile
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet
from nnetkit.runtime.inference import check_input
from nnetkit.runtime.streaming.stream import StreamNetwork, StreamState, step_streams
from nnetkit.runtime.utterance import UtteranceIo

Array = NDArray[np.float32]
LayoutOptions = tuple[int, int, int]  # frames per chunk, subsampling, extra initial left context


def extractor_from(
    mfcc: str | os.PathLike[str] | None, fbank: str | os.PathLike[str] | None, dim: int
) -> SpectralFeatures | None:
    if mfcc and fbank:
        raise NnetkitError("give mfcc_config or fbank_config, not both")
    path = os.fspath(mfcc or fbank or "")
    if not path:
        return None
    extractor = spectral_features("mfcc" if mfcc else "fbank", ConfFile.read(path))
    if extractor.dim != dim:
        raise NnetkitError(f"{path} gives {extractor.dim} features, but the network takes {dim}")
    return extractor


def stream_network(snapshot: Snapshot, node: str, layout: LayoutOptions) -> StreamNetwork:
    def make(nnet: Nnet) -> StreamNetwork:
        return StreamNetwork.of_model(
            StoredModel(nnet), snapshot.backend, stream_layout(nnet, *layout)
        )

    return snapshot.runner(node, layout, make)


class Stream:
    """Made by `Model.stream`. Its outputs, joined, equal one pass over the whole utterance.

    One thread at a time may use a stream; different streams may run on different threads.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        node: str,
        layout: LayoutOptions,
        extractor: SpectralFeatures | None,
    ) -> None:
        self._arguments = snapshot, node, layout, extractor
        self._network, self._extractor = stream_network(snapshot, node, layout), extractor
        self._state, self._audio = self._new()

    def __reduce__(self) -> tuple[Any, ...]:
        return Stream, self._arguments, self.save()

    def __setstate__(self, saved: bytes) -> None:
        self.restore(saved)

    def _new(self) -> tuple[StreamState, FeatureStream | None]:
        audio = FeatureStream(self._extractor) if self._extractor else None
        return StreamState(self._network), audio

    def reset(self) -> None:
        """Forget the utterance so far, and the i-vector."""
        self._state, self._audio = self._new()

    def set_ivector(self, ivector: ArrayLike) -> None:
        """The i-vector for all chunks from the next one on."""
        backend = self._network.stepper.backend
        with working(backend):
            row = placed(backend, as_floats("the i-vector", ivector)).reshape(1, -1).copy()
            check_input(self._network.dims, UtteranceIo("", self._state.frames[:0], row))
            self._state.ivector = row[0]

    def feed(self, data: ArrayLike) -> Array:
        """Take frames (a matrix) or samples (a vector), and return the outputs that are ready.

        Samples are on the 16-bit scale, at the rate of the stream's feature config. Bytes, as
        a microphone gives them, are little-endian 16-bit samples.
        """
        return feed_streams({self: data})[self]

    def flush(self) -> Array:
        """End the utterance and return its remaining outputs. The stream is then as new."""
        return feed_streams({}, flush=[self])[self]

    def save(self) -> bytes:
        return save_stream(self._state, self._audio)

    def restore(self, saved: bytes) -> None:
        """Go on from where a stream of the same model and options was saved."""
        state, audio = self._new()
        restore_stream(saved, state, audio)
        self._state, self._audio = state, audio

    def _checked(self, data: ArrayLike) -> FloatArray:
        values, state = as_floats("the input", samples_from_bytes(data)), self._state
        is_audio = values.ndim == 1
        values = to_host(values) if is_audio else placed(self._network.stepper.backend, values)
        if is_audio and not self._audio:
            raise NnetkitError("to feed samples, make the stream with mfcc_config or fbank_config")
        if is_audio and not np.isfinite(values).all():
            raise NnetkitError("the samples hold NaN or infinity")
        if self._network.dims[1] and state.ivector is None:
            raise NnetkitError("the network takes an i-vector: call set_ivector first")
        frames = state.frames[:0] if is_audio else as_frames("the features", values)
        ivector = None if state.ivector is None else state.ivector[None]
        check_input(self._network.dims, UtteranceIo("", frames, ivector))
        return values


def feed_streams(
    data: Mapping[Stream, ArrayLike], *, flush: Iterable[Stream] = ()
) -> dict[Stream, Array]:
    """Feed each stream its data, end those in `flush`, and return the outputs of them all.

    Streams of one model and chunk size step as one batch, whenever each of them began.
    """
    ended = dict.fromkeys(flush)
    backends = (stream._network.stepper.backend for stream in (*data, *ended))
    gpus = {gpu.device: gpu for gpu in map(as_device, backends) if gpu}
    if len(gpus) > 1:
        raise NnetkitError("streams on different GPUs need a call each")
    with working(*gpus.values()) if gpus else nullcontext():
        return _feed(data, ended)


def _feed(data: Mapping[Stream, ArrayLike], ended: dict[Stream, None]) -> dict[Stream, Array]:
    checked = {stream: stream._checked(values) for stream, values in data.items()}
    for stream, values in checked.items():
        audio = stream._audio if values.ndim == 1 else None
        stream._state.append(audio.feed(values) if audio else values)
    for stream in ended:
        if stream._audio:
            stream._state.append(stream._audio.flush())
    streams = list({**checked, **ended})
    outputs = step_streams([each._state for each in streams], [each in ended for each in streams])
    for stream in ended:
        stream.reset()
    return {stream: each.astype(np.float32, copy=False) for stream, each in zip(streams, outputs)}
