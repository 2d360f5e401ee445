"""A layer while it is expanded: its options and input, and the config lines written so far."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from enum import Flag, auto
from typing import NamedTuple

from nnetkit.xconfig.components import ComponentSpec
from nnetkit.xconfig.options import LayerOptions, Option
from nnetkit.xconfig.signals import Signal


class Config(Flag):
    """The config files that a line goes to."""

    FINAL = auto()
    REF = auto()
    INIT = auto()
    NETWORK = FINAL | REF
    ALL = FINAL | REF | INIT


class Layer:
    """A layer type's builder calls these methods, each of which writes lines of the config.

    `declare` writes a component, `node` applies one, and `add` does both. Names are given without
    the layer's own in front: "relu" in the layer tdnn1 is `tdnn1.relu`, and "" is `tdnn1` itself.
    They, and the order of the lines, are Kaldi's, so that the two write the same model.
    """

    def __init__(self, kind: str, name: str, options: LayerOptions, source: Signal) -> None:
        self.kind, self.name, self.options, self.input = kind, name, options, source
        self.steps = kind.split("-")[:-1]  # relu-batchnorm-layer is relu, then batchnorm
        self.configs = Config.NETWORK  # where the next lines go
        self._lines: list[tuple[Config, str]] = []
        self.nodes: dict[str, Signal] = {}
        self.files: dict[str, str] = {}  # contents by path, for the files that the layer makes
        self.transform_file = ""  # a file that it reads and does not make
        self._output_dims: dict[str, int] = {}

    def full_name(self, name: str) -> str:
        return f"{self.name}.{name}" if name else self.name

    def write(self, line: str) -> None:
        self._lines.append((self.configs, line))

    def lines_of(self, config: Config) -> list[str]:
        return [line for configs, line in self._lines if configs & config]

    def signal(self, name: str, dim: int) -> Signal:
        """One of this layer's nodes, which may be written later."""
        return Signal(self.full_name(name), dim)

    def declare(self, name: str, spec: ComponentSpec) -> None:
        self._output_dims[name] = spec.output_dim
        self.write(f"component name={self.full_name(name)} {spec.text}")

    def node(self, name: str, component: str, source: Signal) -> Signal:
        """Apply a declared component."""
        signal = self.signal(name, self._output_dims[component])
        options = f"component={self.full_name(component)} input={source}"
        return self.write_node("component", signal, options)

    def add(self, name: str, spec: ComponentSpec, source: Signal) -> Signal:
        """Declare a component, and apply it in a node of the same name."""
        self.declare(name, spec)
        return self.node(name, name, source)

    def columns(self, name: str, source: Signal, start: int, dim: int) -> Signal:
        options = f"input-node={source} dim-offset={start} dim={dim}"
        return self.write_node("dim-range", self.signal(name, dim), options)

    def write_node(self, kind: str, signal: Signal, options: str) -> Signal:
        self.write(f"{kind}-node name={signal} {options}")
        if self.configs & Config.FINAL:
            self.nodes[signal.text] = signal
        return signal

    def add_named(self, full_name: str, spec: ComponentSpec, source: Signal) -> Signal:
        """Like `add`, for the layers whose names Kaldi does not form with a dot."""
        self.write(f"component name={full_name} {spec.text}")
        signal = Signal(full_name, spec.output_dim)
        return self.write_node("component", signal, f"component={full_name} input={source}")


class LayerType(NamedTuple):
    """`build` writes a layer's lines and returns its output, or None if it cannot be read."""

    build: Callable[[Layer], Signal | None]
    options: Mapping[str, Option]
    has_input: bool = True


def family(
    names: str, build: Callable[[Layer], Signal], options: Mapping[str, Option]
) -> dict[str, LayerType]:
    """Layer types that share a builder. `names` leaves out their `-layer`."""
    return {f"{name}-layer": LayerType(build, options) for name in names.split()}
