"""An affine map and then the steps that the name lists, as in relu-batchnorm-layer."""

from __future__ import annotations

from nnetkit.xconfig.components import ComponentSpec, affine, boolean, bottleneck, same_dim
from nnetkit.xconfig.layer import Layer, family
from nnetkit.xconfig.options import (
    OPTIONAL_NUMBER,
    OPTIONAL_SIZE,
    LayerOptions,
    component_options,
    flag,
    number,
    proportion,
)
from nnetkit.xconfig.signals import Signal

STEP_OPTIONS = {
    "dim": OPTIONAL_SIZE,
    "self-repair-scale": proportion(1e-05),
    "target-rms": number(1.0, "a number that is not negative", lambda value: value >= 0),
    "dropout-proportion": proportion(0.5),
    "ng-affine-options": component_options(),
    "max-change": number(0.75),
}
_OPTIONS = {
    **STEP_OPTIONS,
    "bottleneck-dim": OPTIONAL_SIZE,
    "ng-linear-options": component_options(),
    "dropout-per-dim": flag(False),
    "dropout-per-dim-continuous": flag(False),
    "add-log-stddev": flag(False),
    "bias-stddev": OPTIONAL_NUMBER,
    "l2-regularize": OPTIONAL_NUMBER,
    "learning-rate-factor": OPTIONAL_NUMBER,
}
_STEPS = {
    "relu": ("RectifiedLinear", "self-repair-scale"),
    "sigmoid": ("Sigmoid", "self-repair-scale"),
    "tanh": ("Tanh", "self-repair-scale"),
    "renorm": ("Normalize", "target-rms"),
    "batchnorm": ("BatchNorm", "target-rms"),
    "dropout": ("Dropout", "dropout-proportion"),
}


def plain_step(step: str, dim: int, options: LayerOptions, *more: str) -> ComponentSpec:
    """The component for a word of a layer's name, with the one option that it takes."""
    kind, key = _STEPS[step]
    return same_dim(kind, dim, options.pairs(key), *more)


def _step(step: str, dim: int, options: LayerOptions) -> ComponentSpec:
    if step == "so":
        return same_dim("ScaleAndOffset", dim, "max-change=0.5")
    if step == "renorm":
        extra = options["add-log-stddev"]
        renorm = plain_step(step, dim, options, boolean("add-log-stddev", extra))
        return renorm._replace(output_dim=dim + extra)
    if step == "dropout":
        per_dim, continuous = options["dropout-per-dim"], options["dropout-per-dim-continuous"]
        if per_dim or continuous:
            mask = "continuous=true" if continuous else ""
            return same_dim("GeneralDropout", dim, options.pairs("dropout-proportion"), mask)
    return plain_step(step, dim, options)


def _basic(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    dim, bottleneck_dim = options.size("dim", x.dim), options["bottleneck-dim"]
    options.require(bottleneck_dim < dim, "bottleneck-dim", f"less than dim, which is {dim}")
    if options["add-log-stddev"]:
        can_add = layer.steps[-1] == "renorm"
        options.require(can_add, "add-log-stddev", "false, as the layer does not end in renorm")
        dim -= 1
    rate = options.pairs("max-change", "learning-rate-factor")
    if bottleneck_dim > 0:
        linear = bottleneck(x.dim, bottleneck_dim, 1.0, options["ng-linear-options"], rate)
        x = layer.add("linear", linear, x)
    more = options.pairs("bias-stddev", "l2-regularize")
    x = layer.add("affine", affine(x.dim, dim, options["ng-affine-options"], rate, more), x)
    for step in layer.steps:
        x = layer.add(step, _step(step, x.dim, options), x)
    return x


TYPES = family(
    "relu relu-renorm relu-dropout relu-batchnorm relu-batchnorm-dropout relu-batchnorm-so "
    "batchnorm batchnorm-so-relu sigmoid tanh",
    _basic,
    _OPTIONS,
)
