"""Networks from the lines of a config file, and back."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from nnetkit.base.errors import NnetkitError, located, quoted, suggestion
from nnetkit.nnet.components.registry import new_component
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.nnet.descriptor_text import format_descriptor, parse_descriptor
from nnetkit.nnet.network import Nnet, Node, NodeKind
from nnetkit.nnet.validation import check_has_input_and_output, check_name, check_node

_NODE_KINDS = {
    "input-node": NodeKind.INPUT,
    "component-node": NodeKind.COMPONENT,
    "dim-range-node": NodeKind.DIM_RANGE,
    "output-node": NodeKind.OUTPUT,
}
_READABLE = (NodeKind.INPUT, NodeKind.COMPONENT, NodeKind.DIM_RANGE)


class _Statement(NamedTuple):
    place: str
    line: ConfigLine
    name: str


def random_generator(seed: int) -> np.random.Generator:
    return np.random.default_rng(seed % 2**32)  # --srand may be negative


def apply_config(
    nnet: Nnet, text: str, source: str, rng: np.random.Generator, allow_commands: bool = True
) -> None:
    apply_lines(nnet, numbered_lines(text, source), source, rng, allow_commands)


def apply_lines(
    nnet: Nnet,
    lines: Iterable[tuple[str, str]],
    source: str,
    rng: np.random.Generator,
    allow_commands: bool = True,
) -> None:
    """Add (place, line) pairs to a network, which a bad config leaves as it was.

    A component that is defined again keeps its place, and a node moves to the end.
    """
    statements = _statements(lines)
    components = dict(zip(nnet.component_names, nnet.components))
    for place, line, name in statements:
        if line.first_token == "component":
            with located(place):
                # The whole line, since a composite's members have lines inside its values.
                if "|" in line.text and not allow_commands:
                    raise NnetkitError(
                        "this line names a command, and commands are turned off; pass "
                        "allow_commands=True if you trust it"
                    )
                components[name] = new_component(line, rng)
    added = [each for each in statements if each.line.first_token != "component"]
    replaced = {each.name for each in added}
    existing = _statements(("", line) for line in config_lines(nnet))
    kept = [
        each._replace(place=f"{source}, with the model's node {quoted(each.name)}")
        for each in existing
        if each.name not in replaced
    ]
    result = Nnet([], list(components.values()), list(components))
    _build_nodes(result, kept + added)
    with located(source):
        check_has_input_and_output(result)
    vars(nnet).update(vars(result))


def add_nodes(nnet: Nnet, lines: Sequence[str]) -> None:
    """Give a network that has only components the node lines of a model file."""
    statements = _statements((f"node line {n}", line) for n, line in enumerate(lines, 1))
    for place, line, _ in statements:
        if line.first_token == "component":  # it could name a matrix file, or a command
            raise NnetkitError(f"{place}: a model file cannot hold a component's config line")
    _build_nodes(nnet, statements)
    check_has_input_and_output(nnet)


def numbered_lines(text: str, source: str) -> Iterator[tuple[str, str]]:
    """The place and text of each line that holds more than a comment."""
    for number, line in enumerate(text.removeprefix("\ufeff").splitlines(), 1):
        if content := line.partition("#")[0].strip():
            yield f"{source}, line {number}", content


def config_lines(nnet: Nnet, with_dims: bool = False) -> list[str]:
    """One line for each node, as a model file or `nnet-info` has them."""
    names = [node.name for node in nnet.nodes]
    lines = []
    for index, node in enumerate(nnet.nodes):
        if node.kind is NodeKind.COMPONENT_INPUT:
            continue
        line = f"{node.kind.value}-node name={node.name}"
        if node.kind is NodeKind.INPUT:
            line += f" dim={node.dim}"
        elif node.kind is NodeKind.DIM_RANGE:
            line += f" input-node={names[node.source]} dim-offset={node.dim_offset} dim={node.dim}"
        elif node.kind is NodeKind.OUTPUT:
            line += f" input={format_descriptor(node.descriptor, names)}"
            line += f" dim={nnet.node_dim(index)}" if with_dims else ""
            line += f" objective={node.objective}"
        else:
            line += f" component={nnet.component_names[node.component]}"
            line += f" input={format_descriptor(nnet.nodes[index - 1].descriptor, names)}"
            if with_dims:
                line += f" input-dim={nnet.node_dim(index - 1)} output-dim={nnet.node_dim(index)}"
        lines.append(line)
    return lines


def _statements(lines: Iterable[tuple[str, str]]) -> list[_Statement]:
    statements = []
    seen = set()
    for place, text in lines:
        with located(place):
            line = ConfigLine(text)
            if line.first_token != "component" and line.first_token not in _NODE_KINDS:
                known = ["component", *_NODE_KINDS]
                hint = suggestion(line.first_token, known) or f"; expected {', '.join(known)}"
                raise NnetkitError(f"a config line cannot start {quoted(text.split()[0])}{hint}")
            name = line.string("name")
            check_name(name)
            kind = "component" if line.first_token == "component" else "node"
            if (kind, name) in seen:
                raise NnetkitError(f"{kind} {quoted(name)} is defined twice")
            seen.add((kind, name))
            statements.append(_Statement(place, line, name))
    return statements


def _build_nodes(nnet: Nnet, statements: Sequence[_Statement]) -> None:
    """Number all the nodes first, since a line may refer to a later one."""
    names = {each.name for each in statements}
    indexes = []
    for place, line, name in statements:
        kind = _NODE_KINDS[line.first_token]
        if kind is NodeKind.COMPONENT:
            if f"{name}_input" in names:
                raise NnetkitError(
                    f"{place}: the input of this node is called '{name}_input', so no other node "
                    "can have that name"
                )
            nnet.nodes.append(Node(f"{name}_input", NodeKind.COMPONENT_INPUT))
        indexes.append(len(nnet.nodes))
        nnet.nodes.append(Node(name, kind))
    readable = {node.name: i for i, node in enumerate(nnet.nodes) if node.kind in _READABLE}
    components = {name: index for index, name in enumerate(nnet.component_names)}
    for index, (place, line, _) in zip(indexes, statements):
        with located(place):
            _fill_node(nnet, index, line, readable, components)
            line.check_all_used()
    for index, statement in zip(indexes, statements):
        with located(statement.place):
            check_node(nnet, index)


def _fill_node(
    nnet: Nnet,
    index: int,
    line: ConfigLine,
    readable: Mapping[str, int],
    components: Mapping[str, int],
) -> None:
    node = nnet.nodes[index]
    if node.kind is NodeKind.INPUT:
        node.dim = line.dim("dim")
    elif node.kind is NodeKind.COMPONENT:
        node.component = _look_up("component", line.string("component"), components)
        nnet.nodes[index - 1].descriptor = parse_descriptor(line.string("input"), readable)
    elif node.kind is NodeKind.DIM_RANGE:
        node.source = _look_up("input-node or component-node", line.string("input-node"), readable)
        if nnet.nodes[node.source].kind is NodeKind.DIM_RANGE:
            raise NnetkitError("a dim-range-node cannot read another; name that one's input-node")
        node.dim, node.dim_offset = line.dim("dim"), line.int("dim-offset")
    else:
        node.descriptor = parse_descriptor(line.string("input"), readable)
        node.objective = line.string("objective", "linear")
        if node.objective not in ("linear", "quadratic"):
            raise line.bad_value("objective", "linear or quadratic")


def _look_up(what: str, name: str, numbers: Mapping[str, int]) -> int:
    if name not in numbers:
        raise NnetkitError(f"no {what} is named {quoted(name)}{suggestion(name, numbers)}")
    return numbers[name]
