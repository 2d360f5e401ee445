"""The components that read several frames, as ONNX operators on one tensor for each offset."""

from __future__ import annotations

from typing import Any

import numpy as np

from nnetkit.export.graph import OnnxGraph

Frames = dict[int, str]


def _tdnn(g: OnnxGraph, component: Any, frames: Frames) -> str:
    bias = [component.bias] if component.bias.size else []
    return g("Gemm", g.concat(list(frames.values())), component.weights, *bias, transB=1)


def _convolution(g: OnnxGraph, component: Any, frames: Frames) -> str:
    """Patches are gathered by height from the frames side by side, after which comes a zero."""
    model, times = component.model, list(frames)
    shape = [-1, len(times) * model.height_in, model.filters_in]
    padded = g("Pad", g("Reshape", g.concat(list(frames.values())), shape), [0, 0, 0, 0, 1, 0])
    heights = [(times.index(time), model.heights_read(height)) for time, height in model.offsets]
    index = [np.where(read < 0, shape[1], slot * model.height_in + read) for slot, read in heights]
    patches = g("Gather", padded, np.transpose(index), axis=1)
    patches = g("Reshape", patches, [-1, component.weights.shape[1]])
    result = g("Gemm", patches, component.weights, component.bias, transB=1)
    return g("Reshape", result, [-1, component.output_dim])


def _attention(g: OnnxGraph, component: Any, frames: Frames) -> str:
    keys, values, width = component.key_dim, component.value_dim, component.context_dim
    shape = [-1, 1, component.input_dim // component.num_heads]
    heads = {offset: g("Reshape", frame, shape) for offset, frame in frames.items()}
    window = g.concat(list(heads.values()))
    query = g.cols(heads[0], keys + values, keys)
    scores = g("MatMul", query, g("Transpose", g.cols(window, 0, keys), perm=[0, 2, 1]))
    by_position = g.cols(heads[0], 2 * keys + values, width)
    weights = g("Softmax", g("Add", g.scaled(scores, component.key_scale), by_position), axis=2)
    parts = [g("MatMul", weights, g.cols(window, keys, values))]
    parts += [weights] * component.output_context
    return g("Reshape", g.concat(parts, 2), [-1, component.output_dim])


SPLICERS = {
    "TdnnComponent": _tdnn,
    "TimeHeightConvolutionComponent": _convolution,
    "RestrictedAttentionComponent": _attention,
}
