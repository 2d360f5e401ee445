"""Changes to a network's graph. Nodes are replaced, not changed, so copies may share them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.nnet.component import Component
from nnetkit.nnet.descriptors import NodeRef, Part, rebuilt
from nnetkit.nnet.network import Nnet, Node, NodeKind
from nnetkit.nnet.validation import check_name, orphan_components, orphan_nodes


def with_output(nnet: Nnet, node_name: str) -> Nnet:
    """A network that shares the components, and whose only output, `output`, reads that node.

    It keeps the inputs, and drops the other nodes that the output does not need.
    """
    index = nnet.node_index(node_name)
    node = nnet.nodes[index]
    output = Node("output", NodeKind.OUTPUT, descriptor=node.descriptor or (NodeRef(index),))
    output.objective = node.objective
    result = Nnet(list(nnet.nodes), list(nnet.components), list(nnet.component_names))
    outputs = [i for i, each in enumerate(nnet.nodes) if each.kind is NodeKind.OUTPUT]
    result.nodes.append(output)
    remove_nodes(result, outputs)
    remove_orphan_nodes(result)
    if result.find_node("output") != len(result.nodes) - 1:  # an inner node has the name
        taken = {each.name for each in result.nodes}
        rename_node(result, "output", "output" + "_" * max(map(len, taken)))
    return result


def set_nodes(nnet: Nnet, nodes: Sequence[Node], numbers: Mapping[int, int]) -> None:
    """Give the network these nodes, which still refer to each other by the keys of `numbers`."""

    def renumbered(part: Part) -> Part:
        return NodeRef(numbers[part.node], part.scale) if isinstance(part, NodeRef) else part

    nnet.nodes = [
        replace(
            node,
            descriptor=rebuilt(node.descriptor, renumbered),
            source=numbers[node.source] if node.kind is NodeKind.DIM_RANGE else -1,
        )
        for node in nodes
    ]


def remove_nodes(nnet: Nnet, unwanted: Collection[int]) -> None:
    """No node that stays may read them."""
    kept = sorted(set(range(len(nnet.nodes))).difference(unwanted))
    set_nodes(nnet, [nnet.nodes[old] for old in kept], {old: new for new, old in enumerate(kept)})


def remove_orphan_nodes(nnet: Nnet, inputs_too: bool = False) -> int:
    """Remove the nodes that no output needs, and return how many config lines they were."""
    orphans = [
        index
        for index in orphan_nodes(nnet)
        if inputs_too or nnet.nodes[index].kind is not NodeKind.INPUT
    ]
    count = sum(nnet.nodes[index].kind is not NodeKind.COMPONENT_INPUT for index in orphans)
    remove_nodes(nnet, orphans)
    return count


def remove_orphan_components(nnet: Nnet) -> int:
    """Remove the components that no node uses, and return their number."""
    orphans = set(orphan_components(nnet))
    kept = [index for index in range(len(nnet.components)) if index not in orphans]
    numbers = {old: new for new, old in enumerate(kept)}
    nnet.components = [nnet.components[old] for old in kept]
    nnet.component_names = [nnet.component_names[old] for old in kept]
    nnet.nodes = [replace(node, component=numbers.get(node.component, -1)) for node in nnet.nodes]
    return len(orphans)


def add_component(nnet: Nnet, name: str, component: Component) -> int:
    if name in nnet.component_names:
        raise NnetkitError(f"the network already has a component named {quoted(name)}")
    nnet.components.append(component)
    nnet.component_names.append(name)
    return len(nnet.components) - 1


def rename_node(nnet: Nnet, old_name: str, new_name: str) -> None:
    index = nnet.node_index(old_name)
    check_name(new_name)
    if nnet.nodes[index].kind is NodeKind.COMPONENT_INPUT:
        owner = quoted(nnet.nodes[index + 1].name)
        raise NnetkitError(f"{quoted(old_name)} takes its name from {owner}; rename that node")
    names = {index: new_name}
    if nnet.nodes[index].kind is NodeKind.COMPONENT:
        names[index - 1] = f"{new_name}_input"
    for name in names.values():
        if nnet.find_node(name) is not None:
            raise NnetkitError(f"the network already has a node named {quoted(name)}")
    for position, name in names.items():
        nnet.nodes[position] = replace(nnet.nodes[position], name=name)
