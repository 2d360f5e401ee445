"""From the text of an xconfig to the text of its configs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, located, quoted, suggestion
from nnetkit.xconfig.inputs import parse_input
from nnetkit.xconfig.layer import Config, Layer
from nnetkit.xconfig.layers.table import LAYER_TYPES
from nnetkit.xconfig.lines import NAME, join_options, numbered_lines
from nnetkit.xconfig.options import LayerOptions, Option
from nnetkit.xconfig.signals import Signal

MAX_LAYERS = 10_000

_NAME = Option(
    None,
    "a name of letters, digits, '_', '-' and '.' that starts with a letter or '_'",
    lambda text: text if NAME.fullmatch(text) else None,
)
_INPUT = Option("[-1]", "a descriptor", str)


class PlacedLayer(NamedTuple):
    place: str
    layer: Layer
    full_input: str  # its input with the shorthands written out


@dataclass
class Expansion:
    """`final` is the network. `ref` is the same with random fixed transforms, so that it can be
    built before they are estimated, and `init` is what comes before the first of them."""

    layers: list[PlacedLayer]

    @property
    def final(self) -> str:
        return self.text(Config.FINAL)

    @property
    def ref(self) -> str:
        return self.text(Config.REF)

    @property
    def init(self) -> str:
        """Empty if there is no transform to estimate."""
        return self.text(Config.INIT) if self.has_output(Config.INIT) else ""

    @property
    def files(self) -> dict[str, str]:
        """The contents, by path, of the files that the configs read and that the layers make."""
        return {path: text for each in self.layers for path, text in each.layer.files.items()}

    def lines(self, config: Config) -> Iterator[tuple[str, str]]:
        """Each line of a config, after the place in the xconfig that it comes from."""
        for place, layer, _ in self.layers:
            yield from ((place, line) for line in layer.lines_of(config))

    def text(self, config: Config) -> str:
        return "".join(f"{line}\n" for _, line in self.lines(config))

    def has_output(self, config: Config) -> bool:
        return any(line.startswith("output-node") for _, line in self.lines(config))

    def with_defaults(self, full_inputs: bool) -> str:
        """The xconfig with every option stated."""
        lines = []
        for _, layer, full_input in self.layers:
            values = {"name": layer.name, **dict(sorted(layer.options.values.items()))}
            if full_inputs and full_input:
                values["input"] = full_input
            lines.append(f"{layer.kind} {join_options(values)}\n")
        return "".join(lines)


def expand_xconfig(
    text: str, source: str = "xconfig", existing: Mapping[str, int] | None = None
) -> Expansion:
    """`existing` has the dimensions of the nodes of a model that the layers are added to."""
    scope = _Scope(existing or {})
    expansion = Expansion([])
    for number, line in numbered_lines(text):
        place = f"{source}, line {number}"
        with located(place):
            layer, full_input = _expand_line(line, scope)
        expansion.layers.append(PlacedLayer(place, layer, full_input))
        for key in layer.options.without_effect():
            log.warn(f"{place}: option '{key}' has no effect on this {layer.kind}, as in Kaldi")
    if not expansion.layers:
        raise NnetkitError(f"{source} has no layers")
    if not existing and not expansion.has_output(Config.FINAL):
        raise NnetkitError(
            f"{source} has no output; end it with a line such as 'output-layer name=output dim=10'"
        )
    return expansion


class _Scope:
    """What a layer can read: the layers above it, their nodes, and those of an existing model."""

    def __init__(self, existing: Mapping[str, int]) -> None:
        self.order: list[str] = []
        self._outputs: dict[str, Signal | None] = {}
        self._nodes = {name: Signal(name, dim) for name, dim in existing.items()}

    def add(self, layer: Layer, output: Signal | None) -> None:
        if layer.name in self._outputs:
            raise NnetkitError(f"there is already a layer named {quoted(layer.name)}")
        if len(self.order) == MAX_LAYERS:
            raise NnetkitError(f"an xconfig is limited to {MAX_LAYERS} layers")
        self.order.append(layer.name)
        self._outputs[layer.name] = output
        self._nodes.update(layer.nodes)

    def look_up(self, name: str) -> Signal:
        if signal := self._outputs.get(name, self._nodes.get(name)):
            return signal
        if name in self._outputs:
            inner = f", or its node '{name}.affine'" if f"{name}.affine" in self._nodes else ""
            raise NnetkitError(
                f"{quoted(name)} is an output, which no layer can read; name another input{inner}"
            )
        hint = suggestion(name, self._outputs) if "." not in name else ""
        hint = hint or suggestion(name, self._nodes)
        raise NnetkitError(f"no layer above this line is named {quoted(name)}{hint}")

    def look_up_dim(self, name: str) -> Signal:
        """It keeps the layer's name, where `look_up` gives the node that is its output."""
        return Signal(name, self.look_up(name).dim)


def _expand_line(line: str, scope: _Scope) -> tuple[Layer, str]:
    kind, _, rest = line.partition(" ")
    if kind not in LAYER_TYPES:
        raise NnetkitError(f"unknown layer type {quoted(kind)}{suggestion(kind, LAYER_TYPES)}")
    build, known, has_input = LAYER_TYPES[kind]
    options = LayerOptions(
        rest, {"name": _NAME, **({"input": _INPUT} if has_input else {}), **known}
    )
    source = spelled_out = Signal("", 0)
    if has_input:
        text = options["input"]
        with located(f"in {quoted(f'input={text}')}"):
            source = parse_input(text, scope.order, scope.look_up)
            spelled_out = parse_input(text, scope.order, scope.look_up_dim)
    layer = Layer(kind, options["name"], options, source)
    scope.add(layer, build(layer))
    return layer, spelled_out.text
