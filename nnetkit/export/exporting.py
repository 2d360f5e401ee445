"""From a network to the bytes of a checked ONNX file."""

from __future__ import annotations

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.compiler.looped import stream_layout
from nnetkit.compiler.requests import check_simple
from nnetkit.compiler.time_use import time_use
from nnetkit.export import framing
from nnetkit.export.onnx_model import onnx_model
from nnetkit.export.verify import largest_error
from nnetkit.nnet.network import Nnet
from nnetkit.runtime.backends import make_backend
from nnetkit.runtime.inference import ChunkOptions, Inference, input_dims
from nnetkit.runtime.planner import CompileOptions
from nnetkit.runtime.pooling import split_at_pooling
from nnetkit.runtime.utterance import UtteranceIo
from nnetkit.runtime.xvectors import XvectorExtractor, XvectorOptions

_WHOLE_UTTERANCE_FRAMES = 1000


def pools_whole_utterances(nnet: Nnet) -> bool:
    check_simple(nnet)
    nnet.set_test_mode(True)
    split = split_at_pooling(nnet)
    return split is not None and split.max_frames >= _WHOLE_UTTERANCE_FRAMES


def export_onnx(
    nnet: Nnet, step: int, streaming: bool, min_frames: int, check: bool, end_input: bool = False
) -> bytes:
    """With `min_frames`, the graph gives one embedding. The network is put in test mode.

    With `end_input`, a streaming graph has an input that tells it where the utterance ends.
    """
    check_simple(nnet)
    ChunkOptions(step).check()
    nnet.set_test_mode(True)
    if streaming:
        layout = stream_layout(nnet, 1, step)
        if layout.right > layout.required_right and not end_input:
            raise NnetkitError(
                f"node {quoted(time_use(nnet).furthest_ahead)} looks ahead to frames that may not "
                "be there, so a streaming graph must be told where the utterance ends; "
                "--end-input gives it an input for that"
            )
        framed = framing.stream(nnet, step, end_input)
    elif min_frames:
        framed = framing.embedding(nnet, min_frames)
    else:
        framed = framing.whole_utterance(nnet, step)
    data: bytes = onnx_model(nnet, framed, step).SerializeToString()
    if check:
        _check(nnet, data, step, min_frames)
    return data


def _check(nnet: Nnet, data: bytes, step: int, min_frames: int) -> None:
    backend, compiling, ivector_dim = make_backend(nnet), CompileOptions(), input_dims(nnet)[1]

    def expected(frames: FloatArray, ivector: FloatArray | None) -> FloatArray:
        if ivector is None and ivector_dim:  # the output does not use it
            ivector = frames[:1, :1].repeat(ivector_dim, axis=1)
        utterance = UtteranceIo("check", frames, ivector)
        if min_frames:
            extractor = XvectorExtractor(nnet, backend, XvectorOptions(-1, min_frames), compiling)
            extractor.names_short_ones = False
            return next(extractor.compute([utterance]))[1][None]
        inference = Inference(nnet, backend, ChunkOptions(step, len(frames)), compiling)
        return next(inference.compute([utterance])).output

    error = largest_error(data, expected)
    if error is None:
        log.info("ONNX Runtime is not installed, so the export was not run")
    else:
        log.info(f"ONNX Runtime agrees with nnetkit within {error:.1e}")
