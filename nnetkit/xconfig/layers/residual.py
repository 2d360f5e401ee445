"""Residual blocks: two 3x3 convolutions, or a 3x3 between two 1x1, and a bypass."""

from __future__ import annotations

from typing import NamedTuple

from nnetkit.base.errors import NnetkitError
from nnetkit.xconfig.components import ComponentSpec, component
from nnetkit.xconfig.layer import Layer, LayerType
from nnetkit.xconfig.layers.convolution import (
    TRAINING_OPTIONS,
    image_relu,
    input_filters,
    per_filter,
)
from nnetkit.xconfig.options import (
    OPTIONAL_NUMBER,
    OPTIONAL_SIZE,
    SIZE,
    LayerOptions,
    choice,
    flag,
    integer,
    number,
    proportion,
)
from nnetkit.xconfig.signals import Signal, total

_SHARED_OPTIONS = {
    **TRAINING_OPTIONS,
    "l2-regularize": OPTIONAL_NUMBER,
    "num-bottleneck-filters": OPTIONAL_SIZE,
    "time-period": integer(1, low=1),
    "allow-zero-padding": flag(True),
    "self-repair-scale": proportion(2e-05),
    **{f"self-repair-lower-threshold{stage}": number(0.05) for stage in (1, 2, 3)},
}
_RES_OPTIONS = {
    **_SHARED_OPTIONS,
    "height": SIZE,
    "num-filters": OPTIONAL_SIZE,
    "height-period": integer(1, low=1),
    "bypass-source": choice("noop", "input", "relu", "batchnorm"),
}
_RES2_OPTIONS = {
    **_SHARED_OPTIONS,
    **dict.fromkeys(["height", "height-in", "height-out"], OPTIONAL_SIZE),
    "num-filters": SIZE,
}


class _Stage(NamedTuple):
    number: int
    filters: int
    is_3x3: bool

    def offsets(self, period: int) -> str:
        return f"-{period},0,{period}" if self.is_3x3 else "0"


def _stages(options: LayerOptions) -> list[_Stage]:
    filters, bottleneck_dim = options["num-filters"], options["num-bottleneck-filters"]
    if bottleneck_dim <= 0:
        return [_Stage(1, filters, True), _Stage(2, filters, True)]
    return [
        _Stage(1, bottleneck_dim, False),
        _Stage(2, bottleneck_dim, True),
        _Stage(3, filters, False),
    ]


def _convolution(
    options: LayerOptions, heights: tuple[int, int], filters: int, *shape: str
) -> ComponentSpec:
    return component(
        "TimeHeightConvolution",
        heights[1] * filters,
        f"height-in={heights[0]} height-out={heights[1]}",
        *shape,
        options.pairs(*TRAINING_OPTIONS, "l2-regularize"),
    )


def _padding(options: LayerOptions) -> str:
    return "required-time-offsets=0" if options["allow-zero-padding"] else ""


def _res_block(layer: Layer) -> Signal:
    """Each stage is ReLU, batch norm, convolution."""
    options, x = layer.options, layer.input
    height, filters = options["height"], input_filters(layer, "height")
    same = options.size("num-filters", filters) == filters
    options.require(same, "num-filters", f"{filters}, the input's dimension over the height")
    for stage in _stages(options):
        n = stage.number
        x = layer.add(f"relu{n}", image_relu(x.dim, filters, options, n), x)
        x = layer.add(f"batchnorm{n}", per_filter("BatchNorm", x.dim, filters), x)
        convolution = _convolution(
            options,
            (height, height),
            stage.filters,
            f"height-offsets={stage.offsets(options['height-period'])}",
            f"time-offsets={stage.offsets(options['time-period'])}",
            f"num-filters-in={filters} num-filters-out={stage.filters}",
            _padding(options),
        )
        x, filters = layer.add(f"conv{n}", convolution, x), stage.filters
    source = options["bypass-source"]
    if source == "noop":
        copy = ComponentSpec(f"dim={x.dim} type=NoOpComponent", x.dim)
        return layer.add("noop", copy, total(layer.input, x))
    return total(x, layer.input if source == "input" else layer.signal(f"{source}1", x.dim))


def _res2_heights(options: LayerOptions) -> tuple[int, int]:
    height = options["height"]
    before, after = options.size("height-in", height), options.size("height-out", height)
    if min(before, after) <= 0:
        raise NnetkitError("give either height, or both height-in and height-out")
    allowed = after == before or abs(after - before // 2) <= 1
    options.require(allowed, "height-out", f"height-in, which is {before}, or about half of it")
    return before, after


def _res2_block(layer: Layer) -> Signal:
    """Each stage is convolution, batch norm, scale and offset, ReLU. It can halve the height."""
    options, x = layer.options, layer.input
    heights = _res2_heights(options)
    filters_in, filters_out = input_filters(layer, "height-in"), options["num-filters"]
    stride = 1 if heights[0] == heights[1] else 2
    stages, period = _stages(options), options["time-period"]
    has_bottleneck = len(stages) == 3
    even = has_bottleneck or period % stride == 0
    options.require(even, "time-period", "an even number, as the block halves the height")
    reshapes = stride == 2 or filters_in != filters_out
    bypass = layer.signal("conv_bypass", heights[1] * filters_out) if reshapes else x
    height, filters = heights[0], filters_in
    for stage in stages:
        n, step = stage.number, stride if stage.number == 1 else 1
        shape = [
            f"height-offsets={stage.offsets(1)}",
            f"time-offsets={stage.offsets(period // step)}",
            f"num-filters-in={filters} num-filters-out={stage.filters}",
        ]
        # Kaldi writes this option in another place in the two kinds of block.
        shape.insert(3 if has_bottleneck else 1, f"height-subsample-out={step}")
        convolution = _convolution(
            options, (height, heights[1]), stage.filters, *shape, _padding(options)
        )
        x, height, filters = layer.add(f"conv{n}", convolution, x), heights[1], stage.filters
        x = layer.add(f"batchnorm{n}", per_filter("BatchNorm", x.dim, filters), x)
        x = layer.add(f"scaleoffset{n}", per_filter("ScaleAndOffset", x.dim, filters), x)
        x = total(x, bypass) if n == len(stages) else x
        x = layer.add(f"relu{n}", image_relu(x.dim, filters, options, n), x)
    if reshapes:
        projection = _convolution(
            options,
            heights,
            filters_out,
            f"height-offsets=0 time-offsets=0 height-subsample-out={stride}",
            f"num-filters-in={filters_in} num-filters-out={filters_out}",
        )
        layer.add("conv_bypass", projection, layer.input)
    return x


TYPES = {
    "res-block": LayerType(_res_block, _RES_OPTIONS),
    "res2-block": LayerType(_res2_block, _RES2_OPTIONS),
}
