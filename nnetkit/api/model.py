"""A loaded model, which is called on arrays."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import astuple, replace
from typing import TYPE_CHECKING, Any, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nnetkit.api.arrays import as_floats, as_frames, check_integers, is_batch, placed
from nnetkit.api.snapshot import BackendSettings, Snapshot
from nnetkit.backends.interface import GPU_BATCH_FRAMES, Backend, working
from nnetkit.base.devices import on_device, to_host
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.base.forks import ForkSafeLock
from nnetkit.nnet import model_file
from nnetkit.nnet.loading import load_model_or_config, save_model
from nnetkit.nnet.network import NodeKind
from nnetkit.nnet.weights import get_weights, set_weights, sharing_weights
from nnetkit.runtime.backends import MAX_GPU_BATCH_FRAMES
from nnetkit.runtime.inference import ChunkOptions, Inference, screen_together
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.utterance import UtteranceIo
from nnetkit.runtime.xvectors import XvectorExtractor, XvectorOptions

if TYPE_CHECKING:
    from nnetkit.api.stream import Stream

Array = NDArray[np.float32]


def load(
    path: str | os.PathLike[str],
    *,
    precision: str = "fp32",
    allow_commands: bool = False,
    device: str = "cpu",
    gpu_batch_frames: int = GPU_BATCH_FRAMES,
) -> Model:
    """Read a .raw or .mdl model, text or binary, or initialize one from a config or an xconfig.

    `precision` is fp32, bf16 or int8. A path that is a command runs only with `allow_commands`.
    `device` is cpu, cuda or cuda:N. On a GPU the precisions are fp32, tf32, fp16 and bf16, and
    CuPy arrays give CuPy arrays.
    """
    if not re.fullmatch("cpu|cuda(:[0-9]{1,4})?", str(device)):
        raise NnetkitError(f"there is no device {quoted(str(device))}; use cpu, cuda or cuda:N")
    check_integers(gpu_batch_frames)
    if not 1 <= gpu_batch_frames <= MAX_GPU_BATCH_FRAMES:
        raise NnetkitError(f"gpu_batch_frames must be from 1 to {MAX_GPU_BATCH_FRAMES}")
    stored = load_model_or_config(os.fspath(path), allow_commands=allow_commands)
    return Model(stored, precision, str(device), gpu_batch_frames)


class Model:
    """A network, made by `load`. Any number of threads may use one, and it can be pickled."""

    def __init__(
        self,
        stored: model_file.StoredModel,
        precision: str,
        device: str = "cpu",
        gpu_batch_frames: int = GPU_BATCH_FRAMES,
    ) -> None:
        self._snapshot = Snapshot(stored, BackendSettings(device, precision, gpu_batch_frames))
        self._lock = ForkSafeLock()

    def __getstate__(self) -> Snapshot:
        return self._snapshot

    def __setstate__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._lock = snapshot, ForkSafeLock()

    @property
    def _stored(self) -> model_file.StoredModel:
        return self._snapshot.stored

    def __repr__(self) -> str:
        count = sum(each.num_parameters for each in self._stored.nnet.components)
        return f"<nnetkit.Model: {len(self.nodes)} nodes, {count:,} parameters>"

    @property
    def nodes(self) -> dict[str, int]:
        """The dimension of each node, by name."""
        nnet = self._stored.nnet
        return {
            node.name: nnet.node_dim(index)
            for index, node in enumerate(nnet.nodes)
            if node.kind is not NodeKind.COMPONENT_INPUT
        }

    @property
    def priors(self) -> Array:
        """The pdf priors of an acoustic model. Empty if it has none."""
        return np.array(self._stored.priors, np.float32)

    @overload
    def __call__(self, features: NDArray[Any], **options: Any) -> Array: ...

    @overload
    def __call__(self, features: Sequence[NDArray[Any]], **options: Any) -> list[Array]: ...

    def __call__(  # type: ignore[misc]
        self,
        features: Any,
        *,
        node: str = "output",
        ivectors: Any = None,
        ivector_period: int = 10,
        frame_subsampling_factor: int = 1,
        frames_per_chunk: int = 50,
        extra_left_context: int = 0,
        extra_right_context: int = 0,
        extra_left_context_initial: int = -1,
        extra_right_context_final: int = -1,
    ) -> Array | list[Array]:
        """The frames of a node for one matrix of features, or for each in a list.

        For each matrix, `ivectors` has a vector, or a matrix with a row for every
        `ivector_period` frames. The other options are those of nnet-compute.
        """
        options = ChunkOptions(
            frame_subsampling_factor,
            frames_per_chunk,
            extra_left_context,
            extra_right_context,
            extra_left_context_initial,
            extra_right_context_final,
        )
        check_integers(*astuple(options), ivector_period)
        snapshot = self._snapshot
        inference = snapshot.runner(
            node,
            astuple(options),
            lambda nnet: Inference(nnet, snapshot.backend, options, CompileOptions()),
        )
        with working(snapshot.backend):
            utterances = _utterances(snapshot.backend, features, ivectors, ivector_period)
            online = any(each.ivector_period for each in utterances)
            for each in utterances:
                each.expect(0, inference.output_dim)
            list(inference.compute((each for each in utterances if len(each.features)), online))
        return _like(features, [each.output for each in utterances])

    def embed(
        self,
        features: Any,
        *,
        node: str = "output",
        chunk_size: int = -1,
        min_chunk_size: int = 100,
    ) -> Any:
        """One vector for a matrix of features, or for each in a list, as nnet-xvector-compute."""
        options, snapshot = XvectorOptions(chunk_size, min_chunk_size), self._snapshot
        check_integers(chunk_size, min_chunk_size)
        extractor = snapshot.runner(
            node,
            astuple(options),
            lambda nnet: XvectorExtractor(nnet, snapshot.backend, options, CompileOptions()),
        )
        with working(snapshot.backend):
            utterances = _utterances(snapshot.backend, features, None, 0)
            if not all(len(each.features) for each in utterances):
                raise NnetkitError("an utterance without frames has no embedding")
            return _like(features, [vector for _, vector in extractor.compute(utterances)])

    def stream(
        self,
        frames_per_chunk: int = 20,
        *,
        node: str = "output",
        frame_subsampling_factor: int = 1,
        extra_left_context_initial: int = 0,
        mfcc_config: str | os.PathLike[str] | None = None,
        fbank_config: str | os.PathLike[str] | None = None,
    ) -> Stream:
        """A new stream on the present weights. With a .conf file it takes samples too."""
        from nnetkit.api.stream import Stream, extractor_from, stream_network

        layout = (frames_per_chunk, frame_subsampling_factor, extra_left_context_initial)
        check_integers(*layout)
        network = stream_network(snapshot := self._snapshot, node, layout)
        extractor = extractor_from(mfcc_config, fbank_config, network.dims[0])
        return Stream(snapshot, node, layout, extractor)

    def get_weights(self) -> dict[str, Array]:
        """Copies of the weights, under names such as `tdnn1.affine.weights`."""
        weights = get_weights(self._stored.nnet)
        return {name: np.array(values, np.float32) for name, values in weights.items()}

    def set_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Replace any of the weights. Calls that are under way finish with the old ones."""
        with self._lock:
            nnet = sharing_weights(self._stored.nnet)
            set_weights(nnet, {name: to_host(values) for name, values in weights.items()})
            self._snapshot = Snapshot(replace(self._stored, nnet=nnet), self._snapshot.settings)

    def save(self, path: str | os.PathLike[str], *, binary: bool = True) -> None:
        """Write the model in Kaldi's format: .mdl if it was read from one, and otherwise .raw."""
        save_model(self._stored, os.fspath(path), binary, allow_commands=False)


def _like(features: Any, results: list[Any]) -> Any:
    return results if is_batch(features) else results[0]


def _utterances(backend: Backend, features: Any, ivectors: Any, period: int) -> list[UtteranceIo]:
    """If any features are on a GPU, all goes there."""
    if not is_batch(features):
        features, ivectors = [features], [ivectors]
    elif ivectors is None:
        ivectors = [None] * len(features)
    elif len(ivectors) != len(features):
        raise NnetkitError(f"there are {len(ivectors)} i-vectors for {len(features)} utterances")
    utterances, on_gpu = [], any(map(on_device, features))
    for number, (frames, given) in enumerate(zip(features, ivectors)):
        utterance = UtteranceIo(
            str(number), placed(backend, as_frames("the features", frames), on_gpu)
        )
        if given is not None and as_floats("the i-vectors", given).ndim == 1:
            utterance.ivectors = as_floats("the i-vectors", given)[None]
        elif given is not None:
            if period < 1:
                raise NnetkitError(f"ivector_period must be positive, not {period}")
            utterance.ivectors, utterance.ivector_period = as_frames("the i-vectors", given), period
        if utterance.ivectors is not None:
            rows = utterance.ivectors
            utterance.ivectors = placed(backend, rows, True) if on_gpu else to_host(rows)
        utterances.append(utterance)
    if on_gpu:
        screen_together(utterances)
    return utterances
