"""Layers that prepare the features: fixed transforms, deltas and augmentation."""

from __future__ import annotations

import math

from nnetkit.base.errors import NnetkitError
from nnetkit.xconfig.components import component, same_dim, with_dims
from nnetkit.xconfig.layer import Config, Layer, LayerType
from nnetkit.xconfig.layers.single import input_node
from nnetkit.xconfig.options import FILE_NAME, OPTIONAL_SIZE, flag, integer, number
from nnetkit.xconfig.signals import Signal, offset

MAX_IDCT_DIM = 1024

_INSIDE_0_1 = number(0.5, "a number between 0 and 1", lambda value: 0 < value < 1)
_TRANSFORM_OPTIONS = {"dim": OPTIONAL_SIZE, "affine-transform-file": FILE_NAME}
_FIXED_AFFINE_OPTIONS = {
    **_TRANSFORM_OPTIONS,
    "delay": integer(0),
    "write-init-config": flag(True),
}
_IDCT_OPTIONS = {
    **_TRANSFORM_OPTIONS,
    "cepstral-lifter": number(22.0),
    "include-in-init": flag(False),
}
_SPEC_AUGMENT_OPTIONS = {
    "freq-max-proportion": _INSIDE_0_1,
    "time-zeroed-proportion": _INSIDE_0_1._replace(default=0.2),
    "time-mask-max-frames": integer(20, low=1),
    "include-in-init": flag(False),
}


def matrix_option(path: str) -> str:
    """It ends its line, so only a path with '=' in it needs quotes."""
    return f'matrix="{path}"' if "=" in path else f"matrix={path}"


def _fixed_affine(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    dim, path = options.size("dim", x.dim), options["affine-transform-file"]
    if options["write-init-config"]:
        layer.configs = Config.INIT
        delayed = layer.add("delayed", same_dim("NoOp", x.dim), x) if options["delay"] else x
        layer.write(f"output-node name=output input={offset(delayed, options['delay'])}")
    layer.transform_file = path
    layer.configs = Config.FINAL
    layer.declare("", component("FixedAffine", dim, matrix_option(path)))
    layer.configs = Config.REF
    layer.declare("", with_dims("FixedAffine", x.dim, dim))
    layer.configs = Config.NETWORK
    return layer.node("", "", x)


def _idct_matrix(cepstra: int, bins: int, lifter: float) -> str:
    """The map from liftered cepstra back to log energies, with a last column of zero bias."""
    weights = [math.sqrt((2 if k else 1) / bins) for k in range(cepstra)]
    if lifter:
        gains = [1 + lifter / 2 * math.sin(math.pi * k / lifter) for k in range(cepstra)]
        weights = [weight / gain for weight, gain in zip(weights, gains)]
    angles = [math.pi / bins * (row + 0.5) for row in range(bins)]
    rows = ([weight * math.cos(angle * k) for k, weight in enumerate(weights)] for angle in angles)
    return "[ " + "\n".join(" ".join(map(str, [*row, 0])) for row in rows) + " ]\n"


def _idct(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    dim, path = options.size("dim", x.dim), options["affine-transform-file"]
    if max(dim, x.dim) > MAX_IDCT_DIM:
        raise NnetkitError(f"the dimensions of an idct-layer are limited to {MAX_IDCT_DIM}")
    try:
        layer.files[path] = _idct_matrix(x.dim, dim, options["cepstral-lifter"])
    except (ZeroDivisionError, ValueError):
        raise options.bad_value("cepstral-lifter", "a lifter that can be undone") from None
    if options["include-in-init"]:
        layer.configs = Config.ALL
    return layer.add("", component("FixedAffine", dim, matrix_option(path)), x)


def _spec_augment(layer: Layer) -> Signal:
    options, x = layer.options, layer.input
    if options["include-in-init"]:
        layer.configs = Config.ALL
    bands = f"specaugment-max-proportion={options['freq-max-proportion']}"
    x = layer.add("freq-mask", same_dim("GeneralDropout", x.dim, bands), x)
    frames = f"zeroed-proportion={options['time-zeroed-proportion']}"
    mask = same_dim("SpecAugmentTimeMask", x.dim, frames, options.pairs("time-mask-max-frames"))
    return layer.add("time-mask", mask, x)


def _delta(layer: Layer) -> Signal:
    x = input_node(layer)
    # Kaldi cannot sum one node under two scales, so each other scale gets a copy of the node.
    whole = f"input-node={x} dim={x.dim} dim-offset=0"
    one, two = (layer.write_node("dim-range", Signal(f"{x}_copy{n}", x.dim), whole) for n in "12")
    slope = f"Sum(Offset(Scale(-1.0,{one}),-1), Offset({x},1))"
    curvature = f"Sum(Offset({x},-2), Offset({x},2), Offset(Scale(-2.0,{two}),0))"
    deltas = Signal(f"Append(Offset({x},0), {slope}, {curvature})", 3 * x.dim)
    deltas = layer.add_named(f"{x}_2", same_dim("NoOp", deltas.dim), deltas)
    return layer.add("", same_dim("BatchNorm", deltas.dim), deltas)


TYPES = {
    "fixed-affine-layer": LayerType(_fixed_affine, _FIXED_AFFINE_OPTIONS),
    "idct-layer": LayerType(_idct, _IDCT_OPTIONS),
    "spec-augment-layer": LayerType(_spec_augment, _SPEC_AUGMENT_OPTIONS),
    "delta-layer": LayerType(_delta, {}),
}
