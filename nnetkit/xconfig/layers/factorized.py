"""The layers of a TDNN-F, whose weights are products of two thin matrices."""

from __future__ import annotations

from nnetkit.xconfig.components import affine, same_dim, with_dims
from nnetkit.xconfig.layer import Layer, LayerType
from nnetkit.xconfig.options import SIZE, UNSET, choice, integer, number, proportion
from nnetkit.xconfig.signals import Signal, scale, total

_SHARED_OPTIONS = {
    "l2-regularize": number(0.0),
    "max-change": number(0.75),
    "self-repair-scale": proportion(1e-05),
}
_TDNNF_OPTIONS = {
    **_SHARED_OPTIONS,
    "dim": SIZE,
    "bottleneck-dim": SIZE,
    "bypass-scale": number(0.66, "a number from -1 to 1", lambda value: abs(value) <= 1),
    "dropout-proportion": number(
        -1.0, "a number from 0 to below 1", lambda x: 0 <= x < 1 or x == UNSET
    ),
    "time-stride": integer(1),
    "context": choice("default", "left-only", "shift-left", "none"),
}


def _time_offsets(stride: int, context: str) -> tuple[str, str]:
    """Those of the first factor and of the second."""
    if stride == 0 or context == "none":
        return "0", "0"
    back = f"{-stride},0"
    return back, {"default": f"0,{stride}", "shift-left": back, "left-only": "0"}[context]


def _relu_batchnorm(layer: Layer, x: Signal, batchnorm_name: str) -> Signal:
    repair = layer.options.pairs("self-repair-scale")
    x = layer.add("relu", same_dim("RectifiedLinear", x.dim, repair), x)
    return layer.add(batchnorm_name, same_dim("BatchNorm", x.dim), x)


def _tdnnf(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    dim, bottleneck_dim, bypass = options["dim"], options["bottleneck-dim"], options["bypass-scale"]
    options.require(bottleneck_dim < dim, "bottleneck-dim", f"less than dim, which is {dim}")
    options.require(
        dim == x.dim or not bypass, "dim", f"the input's dimension, {x.dim}, unless bypass-scale=0"
    )
    training = options.pairs("l2-regularize", "max-change")
    first, second = _time_offsets(options["time-stride"], options["context"])
    constrained = f"use-bias=false time-offsets={first} orthonormal-constraint=-1.0"
    x = layer.add("linear", with_dims("Tdnn", x.dim, bottleneck_dim, training, constrained), x)
    x = layer.add(
        "affine", with_dims("Tdnn", bottleneck_dim, dim, training, f"time-offsets={second}"), x
    )
    x = _relu_batchnorm(layer, x, "batchnorm")
    if dropout := options.if_changed("dropout-proportion"):
        x = layer.add("dropout", same_dim("GeneralDropout", dim, dropout, "continuous=true"), x)
    if bypass:
        x = layer.add("noop", same_dim("NoOp", dim), total(scale(bypass, layer.input), x))
    return x


def _prefinal(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    big, small = options["big-dim"], options["small-dim"]
    options.require(small < big, "small-dim", f"less than big-dim, which is {big}")
    training = options.pairs("l2-regularize", "max-change")
    x = layer.add("affine", affine(x.dim, big, training), x)
    x = _relu_batchnorm(layer, x, "batchnorm1")
    x = layer.add(
        "linear", with_dims("Linear", big, small, training, "orthonormal-constraint=-1"), x
    )
    return layer.add("batchnorm2", same_dim("BatchNorm", small), x)


TYPES = {
    "tdnnf-layer": LayerType(_tdnnf, _TDNNF_OPTIONS),
    "prefinal-layer": LayerType(_prefinal, {**_SHARED_OPTIONS, "big-dim": SIZE, "small-dim": SIZE}),
}
