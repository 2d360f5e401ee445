"""Layers over images, whose frames hold all the filters of one height after another."""

from __future__ import annotations

import math

from nnetkit.base.errors import NnetkitError
from nnetkit.xconfig.components import ComponentSpec, component, same_dim, with_dims
from nnetkit.xconfig.layer import Layer, LayerType, family
from nnetkit.xconfig.layers.basic import plain_step
from nnetkit.xconfig.options import (
    MAX_DIM,
    OFFSETS,
    OPTIONAL_NUMBER,
    OPTIONAL_SIZE,
    SIZE,
    LayerOptions,
    as_typed,
    flag,
    integer,
    number,
    positive,
    proportion,
)
from nnetkit.xconfig.signals import Signal

MAX_COMBINED_DIM = 1 << 20

# In the order that a convolution's line has them.
TRAINING_OPTIONS = {
    "param-stddev": OPTIONAL_NUMBER,
    "bias-stddev": OPTIONAL_NUMBER,
    "use-natural-gradient": as_typed(flag(True)),
    "max-change": number(0.75),
    "rank-in": as_typed(SIZE),
    "rank-out": as_typed(SIZE),
    "num-minibatches-history": OPTIONAL_NUMBER,
    "alpha-in": OPTIONAL_NUMBER,
    "alpha-out": OPTIONAL_NUMBER,
}
_SHAPE_OPTIONS = {
    "num-filters-out": OPTIONAL_SIZE,
    "height-in": SIZE,
    "height-out": OPTIONAL_SIZE,
    "height-subsample-out": integer(1, low=1),
    "height-offsets": as_typed(OFFSETS),
    "time-offsets": as_typed(OFFSETS),
    "required-time-offsets": as_typed(OFFSETS),
}
_OPTIONS = {
    **TRAINING_OPTIONS,
    **_SHAPE_OPTIONS,
    "learning-rate-factor": OPTIONAL_NUMBER,
    "l2-regularize": OPTIONAL_NUMBER,
    "target-rms": positive(1.0),
    "self-repair-scale": proportion(2e-05),
    "self-repair-lower-threshold": number(0.05),
    "dropout-proportion": proportion(0.5),
}
_COMBINE_OPTIONS = {
    "num-filters1": SIZE,
    "num-filters2": SIZE,
    "num-filters3": integer(0, 0, MAX_DIM),
    "height": SIZE,
}


def input_filters(layer: Layer, height_key: str) -> int:
    filters, rest = divmod(layer.input.dim, layer.options[height_key])
    expected = f"a divisor of the input's dimension, {layer.input.dim}"
    layer.options.require(not rest, height_key, expected)
    return int(filters)


def per_filter(kind: str, dim: int, filters: int, *options: str) -> ComponentSpec:
    """A component that treats all the heights of a filter alike."""
    return same_dim(kind, dim, f"block-dim={filters}", *options)


def image_relu(
    dim: int, filters: int, options: LayerOptions, stage: int | str = ""
) -> ComponentSpec:
    threshold = f"self-repair-lower-threshold={options[f'self-repair-lower-threshold{stage}']}"
    return per_filter(
        "RectifiedLinear", dim, filters, options.pairs("self-repair-scale"), threshold
    )


def _convolution(options: LayerOptions, filters: int) -> ComponentSpec:
    for key in ("num-filters-out", "height-out"):
        options.require(options[key] > 0, key, SIZE.expected)
    for key in ("height-offsets", "time-offsets"):
        options.require(options[key], key, OFFSETS.expected)
    height, stride = options["height-in"], options["height-subsample-out"]
    kernel_height = len(options["height-offsets"].split(","))
    lowest = max(math.ceil((height - kernel_height) / stride), 1)
    options.require(
        lowest <= options["height-out"] <= height // stride,
        "height-out",
        f"{lowest} to {height // stride}, for height-in={height} height-subsample-out={stride}",
    )
    return component(
        "TimeHeightConvolution",
        options["num-filters-out"] * options["height-out"],
        options.pairs(*TRAINING_OPTIONS),
        f"num-filters-in={filters}",
        options.pairs(*_SHAPE_OPTIONS, "learning-rate-factor", "l2-regularize"),
    )


def _step(step: str, dim: int, filters: int, options: LayerOptions) -> ComponentSpec:
    if step == "conv":
        return _convolution(options, filters)
    if step == "relu":
        return image_relu(dim, filters, options)
    if step == "batchnorm":
        return per_filter("BatchNorm", dim, filters, options.pairs("target-rms"))
    if step == "so":
        return per_filter("ScaleAndOffset", dim, filters)
    return plain_step(step, dim, options)


def _conv_layer(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    filters = input_filters(layer, "height-in")
    for step in layer.steps:
        if step == "noconv":
            height = options.size("height-out", x.dim // filters)
            dim = height * options.size("num-filters-out", filters)
            unchanged = f"height-out * num-filters-out to be the input's dimension, {x.dim}"
            options.require(dim == x.dim, "num-filters-out", unchanged)
            continue
        x = layer.add(step, _step(step, x.dim, filters, options), x)
        if step == "conv":
            filters = options["num-filters-out"]
    return x


def _channel_average(layer: Layer) -> Signal:
    x, dim = layer.input, layer.options["dim"]
    height = input_filters(layer, "dim")
    return layer.add("", with_dims("SumBlock", x.dim, dim, f"scale={1 / height}"), x)


def _combine_feature_maps(layer: Layer) -> Signal:
    """Turn appended images into one image with all their filters."""
    x, height = layer.input, layer.options["height"]
    counts = [layer.options[f"num-filters{n}"] for n in (1, 2, 3)]
    if x.dim != height * sum(counts):
        raise NnetkitError(
            f"dimension mismatch: the input has dimension {x.dim}, but {sum(counts)} filters "
            f"at height={height} make {height * sum(counts)}"
        )
    if x.dim > MAX_COMBINED_DIM:
        raise NnetkitError(f"the dimension of a {layer.kind} is limited to {MAX_COMBINED_DIM}")
    starts = [height * sum(counts[:n]) for n in range(len(counts))]
    columns = (
        column
        for row in range(height)
        for start, count in zip(starts, counts)
        for column in range(start + row * count, start + (row + 1) * count)
    )
    return layer.add(
        "", component("Permute", x.dim, f"column-map={','.join(map(str, columns))}"), x
    )


TYPES = {
    **family(
        "conv conv-relu conv-renorm conv-relu-renorm conv-relu-dropout conv-relu-batchnorm "
        "conv-relu-batchnorm-so conv-relu-batchnorm-dropout relu-conv relu-conv-renorm "
        "relu-batchnorm-conv batchnorm-conv batchnorm-conv-relu relu-noconv relu-batchnorm-noconv",
        _conv_layer,
        _OPTIONS,
    ),
    "channel-average-layer": LayerType(_channel_average, {"dim": SIZE}),
    "combine-feature-maps-layer": LayerType(_combine_feature_maps, _COMBINE_OPTIONS),
}
