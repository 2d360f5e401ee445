"""The inputs and outputs of a network."""

from __future__ import annotations

import math

from nnetkit.xconfig.components import affine, component, same_dim
from nnetkit.xconfig.layer import Config, Layer, LayerType
from nnetkit.xconfig.options import (
    OPTIONAL_NUMBER,
    OPTIONAL_SIZE,
    SIZE,
    UNSET,
    choice,
    component_options,
    flag,
    integer,
    number,
    positive,
)
from nnetkit.xconfig.signals import Signal, offset

_OUTPUT_OPTIONS = {
    "dim": OPTIONAL_SIZE,
    "objective-type": choice("linear", "quadratic"),
    "output-delay": integer(0),
}
_OUTPUT_LAYER_OPTIONS = {
    **_OUTPUT_OPTIONS,
    "bottleneck-dim": OPTIONAL_SIZE,
    "orthonormal-constraint": positive(1.0),
    "include-log-softmax": flag(True),
    "ng-affine-options": component_options(),
    "ng-linear-options": component_options(),
    "learning-rate-factor": OPTIONAL_NUMBER,
    "l2-regularize": OPTIONAL_NUMBER,
    "max-change": number(1.5),
    "param-stddev": number(0.0),
    "bias-stddev": number(0.0),
}


def _input(layer: Layer) -> Signal:
    dim = layer.options["dim"]
    layer.configs = Config.ALL
    return layer.write_node("input", layer.signal("", dim), f"dim={dim}")


def _write_output(layer: Layer, source: Signal) -> None:
    delayed = offset(source, layer.options["output-delay"])
    objective = layer.options["objective-type"]
    layer.write(f"output-node name={layer.name} input={delayed} objective={objective}")


def _output(layer: Layer) -> None:
    """Its dimension is its input's. Any other `dim` is left unread, and so gets a warning."""
    if layer.options.values["dim"] in (UNSET, layer.input.dim):
        layer.options.size("dim", layer.input.dim)
    _write_output(layer, layer.input)


def _output_layer(layer: Layer) -> None:
    options, x = layer.options, layer.input
    dim, bottleneck_dim = options.size("dim", x.dim), options["bottleneck-dim"]
    training = options.pairs("learning-rate-factor", "l2-regularize", "max-change")
    if bottleneck_dim > 0:
        limit = min(dim, x.dim)
        options.require(
            bottleneck_dim < limit, "bottleneck-dim", f"less than {limit}, to be a bottleneck"
        )
        constraint = options["orthonormal-constraint"]
        start = f"orthonormal-constraint={constraint} param-stddev={constraint / math.sqrt(x.dim)}"
        # Kaldi states max-change twice here, and the first one counts.
        shape = f"input-dim={x.dim} output-dim={bottleneck_dim} max-change=0.75"
        linear = component(
            "Linear", bottleneck_dim, start, shape, options["ng-linear-options"], training
        )
        x = layer.add("linear", linear, x)
    stddevs = options.pairs("param-stddev", "bias-stddev")
    x = layer.add("affine", affine(x.dim, dim, options["ng-affine-options"], training, stddevs), x)
    if options["include-log-softmax"]:
        x = layer.add("log-softmax", same_dim("LogSoftmax", dim), x)
    _write_output(layer, x)


TYPES = {
    "input": LayerType(_input, {"dim": SIZE}, has_input=False),
    "output": LayerType(_output, _OUTPUT_OPTIONS),
    "output-layer": LayerType(_output_layer, _OUTPUT_LAYER_OPTIONS),
}
