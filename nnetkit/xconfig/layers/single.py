"""Layers that are one component or one node, under the layer's own name."""

from __future__ import annotations

import math

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.xconfig.components import affine, same_dim, with_dims
from nnetkit.xconfig.layer import Config, Layer, LayerType
from nnetkit.xconfig.lines import NAME
from nnetkit.xconfig.options import (
    MAX_DIM,
    OPTIONAL_NUMBER,
    OPTIONAL_SIZE,
    SIZE,
    Option,
    component_options,
    flag,
    integer,
    number,
    positive,
)
from nnetkit.xconfig.signals import Signal

_MAX_CHANGE = {"max-change": number(0.75)}


def _optional(*keys: str) -> dict[str, Option]:
    return dict.fromkeys(keys, OPTIONAL_NUMBER)


def _wrapper(
    kind: str, passed: dict[str, Option], own: dict[str, Option] | None = None
) -> LayerType:
    """A component that takes the options in `passed`. With a `dim`, it changes the dimension."""

    def build(layer: Layer) -> Signal:
        options, x = layer.options, layer.input
        if options.if_changed("include-in-init"):
            layer.configs = Config.ALL
        if "dim" in options:
            return layer.add("", with_dims(kind, x.dim, options["dim"], options.pairs(*passed)), x)
        return layer.add("", same_dim(kind, x.dim, options.pairs(*passed)), x)

    return LayerType(build, passed | (own or {}))


def _affine_layer(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    if options["param-stddev"] < 0:
        options.values["param-stddev"] = 1 / math.sqrt(x.dim)
    passed = options.pairs(
        "param-stddev", "bias-stddev", "bias-mean", "max-change", "l2-regularize"
    )
    dim = options.size("dim", x.dim)
    return layer.add("", affine(x.dim, dim, passed, options["ng-affine-options"]), x)


def input_node(layer: Layer) -> Signal:
    """The input of a layer that can read only a node, and no descriptor."""
    if not NAME.fullmatch(layer.input.text):
        raise NnetkitError(
            f"a {layer.kind} reads one node, but its input is {quoted(layer.input.text)}; "
            "put a no-op-component before it"
        )
    return layer.input


def _dim_range(layer: Layer) -> Signal:
    source, dim, start = input_node(layer), layer.options["dim"], layer.options["dim-offset"]
    fits = f"dim-offset + dim to be at most the input's dimension, {source.dim}"
    layer.options.require(start + dim <= source.dim, "dim", fits)
    columns = f"input-node={source} dim={dim} dim-offset={start}"
    return layer.write_node("dim-range", layer.signal("", dim), columns)


_TARGET_RMS = {"target-rms": positive(1.0)}
_WEIGHTS = {
    **_optional("orthonormal-constraint"),
    **_MAX_CHANGE,
    **_optional("l2-regularize", "param-stddev"),
}
_PER_ELEMENT = {
    **_optional("learning-rate-factor"),
    **_MAX_CHANGE,
    **_optional("l2-regularize", "param-mean", "param-stddev"),
}
_AFFINE_LAYER_OPTIONS = {
    **_MAX_CHANGE,
    "dim": OPTIONAL_SIZE,
    "param-stddev": number(-1.0),
    "bias-stddev": number(1.0),
    "bias-mean": number(0.0),
    "l2-regularize": number(0.0),
    "learning-rate-factor": number(1.0),
    "ng-affine-options": component_options(),
}

TYPES = {
    "no-op-component": _wrapper("NoOp", {}),
    "renorm-component": _wrapper("Normalize", _TARGET_RMS),
    "batchnorm-component": _wrapper("BatchNorm", _TARGET_RMS, {"include-in-init": flag(False)}),
    "scale-component": _wrapper("NaturalGradientPerElementScale", _PER_ELEMENT),
    "offset-component": _wrapper("PerElementOffset", _PER_ELEMENT),
    "linear-component": _wrapper(
        "Linear", _WEIGHTS | _optional("learning-rate-factor"), {"dim": SIZE}
    ),
    "affine-component": _wrapper(
        "NaturalGradientAffine", _WEIGHTS | _optional("bias-stddev"), {"dim": SIZE}
    ),
    "affine-layer": LayerType(_affine_layer, _AFFINE_LAYER_OPTIONS),
    "dim-range-component": LayerType(
        _dim_range, {"dim": SIZE, "dim-offset": integer(0, 0, MAX_DIM)}
    ),
}
