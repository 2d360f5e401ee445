"""A network: named components, and the graph of nodes that uses them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from enum import Enum

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted, suggestion
from nnetkit.nnet.component import Component
from nnetkit.nnet.descriptors import (
    Const,
    Descriptor,
    NodeRef,
    Part,
    Round,
    Switch,
    operands,
    walk,
)


class NodeKind(Enum):
    INPUT = "input"
    COMPONENT_INPUT = "component-input"  # the descriptor of the COMPONENT node just after it
    COMPONENT = "component"
    DIM_RANGE = "dim-range"
    OUTPUT = "output"


@dataclass
class Node:
    """Nodes are numbered as in Kaldi, where a `component-node` line makes two."""

    name: str
    kind: NodeKind
    dim: int = 0  # INPUT, DIM_RANGE
    descriptor: Descriptor = ()  # COMPONENT_INPUT, OUTPUT
    component: int = -1  # COMPONENT
    source: int = -1  # DIM_RANGE
    dim_offset: int = 0  # DIM_RANGE
    objective: str = "linear"  # OUTPUT


@dataclass
class Nnet:
    nodes: list[Node] = field(default_factory=list)
    components: list[Component] = field(default_factory=list)
    component_names: list[str] = field(default_factory=list)

    def find_node(self, name: str) -> int | None:
        return next((i for i, node in enumerate(self.nodes) if node.name == name), None)

    def node_index(self, name: str) -> int:
        found = self.find_node(name)
        if found is None:
            nearest = suggestion(name, (node.name for node in self.nodes))
            raise NnetkitError(f"the network has no node {quoted(name)}{nearest}")
        return found

    def names_of(self, kind: NodeKind) -> list[str]:
        return [node.name for node in self.nodes if node.kind is kind]

    def component_at(self, node: int) -> Component:
        return self.components[self.nodes[node].component]

    def tensor(self, component_name: str, name: str) -> FloatArray:
        return self.components[self.component_names.index(component_name)].tensor(name)

    def node_dim(self, index: int) -> int:
        node = self.nodes[index]
        if node.kind is NodeKind.COMPONENT:
            return self.components[node.component].output_dim
        return sum(map(self.part_dim, node.descriptor)) if node.descriptor else node.dim

    def part_dim(self, part: Part) -> int:
        if isinstance(part, NodeRef):
            return self.node_dim(part.node)
        return part.dim if isinstance(part, Const) else self.part_dim(operands(part)[0])

    def sources_of(self, index: int) -> list[int]:
        """The nodes that this one reads."""
        node = self.nodes[index]
        if node.kind is NodeKind.COMPONENT:
            return [index - 1]
        if node.kind is NodeKind.DIM_RANGE:
            return [node.source]
        return sorted({part.node for part in walk(node.descriptor) if isinstance(part, NodeRef)})

    @property
    def modulus(self) -> int:
        """The network computes the same when time is shifted by a multiple of this."""
        parts = [part for node in self.nodes for part in walk(node.descriptor)]
        return math.lcm(
            *(part.modulus for part in parts if isinstance(part, Round)),
            *(len(part.sources) for part in parts if isinstance(part, Switch)),
        )

    def set_test_mode(self, enabled: bool) -> None:
        for component in self.components:
            component.set_test_mode(enabled)
