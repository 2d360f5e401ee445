"""What the LSTM and GRU layers share: their options, sizes and common components."""

from __future__ import annotations

from nnetkit.xconfig.components import ComponentSpec, affine, boolean, same_dim
from nnetkit.xconfig.layer import Layer
from nnetkit.xconfig.options import (
    OPTIONAL_SIZE,
    SIZE,
    Option,
    component_options,
    flag,
    integer,
    number,
    proportion,
)
from nnetkit.xconfig.signals import Signal, call, offset

CELL_OPTIONS = {
    "cell-dim": OPTIONAL_SIZE,
    "delay": integer(-1),
    "clipping-threshold": number(30.0),
    "zeroing-threshold": number(15.0),
    "zeroing-interval": integer(20),
}
# For cells whose gates are components of their own.
GATE_OPTIONS = {
    **CELL_OPTIONS,
    "ng-affine-options": component_options("max-change=0.75"),
    "ng-per-element-scale-options": component_options("max-change=0.75"),
    "self-repair-scale-nonlinearity": proportion(1e-05),
}
PROJECTION_OPTIONS = {
    "cell-dim": SIZE,
    "recurrent-projection-dim": OPTIONAL_SIZE,
    "non-recurrent-projection-dim": OPTIONAL_SIZE,
}
DECAY_OPTIONS = {"decay-time": number(-1.0), "l2-regularize": number(0.0)}


def dropout_options(per_frame: bool) -> dict[str, Option]:
    return {"dropout-proportion": proportion(-1.0), "dropout-per-frame": flag(per_frame)}


class Cell:
    """A recurrent layer's sizes, and its components with the layer's options filled in.

    `state_dim` is the size of what the gates read from the previous step.
    """

    def __init__(self, layer: Layer) -> None:
        self.layer = layer
        self.options = options = layer.options
        self.delay: int = options["delay"]
        options.require(self.delay, "delay", "a number of frames other than 0, such as -1 or -3")
        self.dim = self.state_dim = self.output_dim = options.size("cell-dim", layer.input.dim)
        self.is_projected = "recurrent-projection-dim" in options
        if self.is_projected:
            self.state_dim = options.size("recurrent-projection-dim", self.dim // 4)
            rest = options.size("non-recurrent-projection-dim", self.state_dim)
            self.output_dim = self.state_dim + rest
            least = self.output_dim or 4  # below 4, the default projections would be empty
            fits = f"at least {least}, to hold the two projections"
            options.require(least <= self.dim, "cell-dim", fits)
        self.l2 = options.if_changed("l2-regularize")
        self.dropout_proportion = options.if_changed("dropout-proportion")

    def previous(self, signal: Signal) -> Signal:
        return call("IfDefined", signal.dim, offset(signal, self.delay))

    def previous_node(self, name: str, dim: int) -> Signal:
        return self.previous(self.layer.signal(name, dim))

    def affine(self, input_dim: int, output_dim: int) -> ComponentSpec:
        return affine(input_dim, output_dim, self.options["ng-affine-options"], self.l2)

    def diagonal(self, *more: str) -> ComponentSpec:
        given = self.options["ng-per-element-scale-options"]
        stated = "param-mean" in given or "param-stddev" in given
        start = "" if stated else "param-mean=0.0 param-stddev=1.0"
        return same_dim("NaturalGradientPerElementScale", self.dim, given, start, *more)

    def nonlinearity(self, kind: str, dim: int) -> ComponentSpec:
        repair = self.options["self-repair-scale-nonlinearity"]
        return same_dim(kind, dim, f"self-repair-scale={repair:.10f}")

    def dropout(self, dim: int) -> ComponentSpec:
        per_frame = boolean("dropout-per-frame", self.options["dropout-per-frame"])
        return same_dim("Dropout", dim, self.dropout_proportion, per_frame)

    def truncation(self, dim: int) -> ComponentSpec:
        """It bounds the derivative along the recurrence, and makes the state decay."""
        options, frames = self.options, abs(self.delay)
        limits = options.pairs("clipping-threshold", "zeroing-threshold", "zeroing-interval")
        decay = ""
        if "decay-time" in options:
            time = options["decay-time"]
            options.require(
                time < 0 or time > frames, "decay-time", f"more than the delay, {frames}"
            )
            decay = f"scale={1.0 if time < 0 else 1 - frames / time}"
        return same_dim("BackpropTruncation", dim, limits, f"recurrence-interval={frames}", decay)

    def gate(self, name: str, source: Signal, undropped: str, dropout: str = "dropout") -> Signal:
        """Apply the component `name`, and dropout if there is any, to get the node `name`_t."""
        if not self.dropout_proportion:
            return self.layer.node(f"{name}_t", name, source)
        return self.layer.node(f"{name}_t", dropout, self.layer.node(undropped, name, source))
