"""Checks that a network is whole, and the search for parts that no output needs."""

from __future__ import annotations

from nnetkit.base import log
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.nnet.config_line import MAX_DIM, is_valid_name
from nnetkit.nnet.descriptors import Failover, Sum, Switch, operands, walk
from nnetkit.nnet.network import Nnet, NodeKind


def check_name(name: str) -> None:
    if not is_valid_name(name):
        raise NnetkitError(
            f"{quoted(name)} cannot be a name: use letters, digits, '_', '-' and '.', and start "
            "with a letter or '_'"
        )


def check_has_input_and_output(nnet: Nnet) -> None:
    for kind in (NodeKind.INPUT, NodeKind.OUTPUT):
        if not nnet.names_of(kind):
            raise NnetkitError(f"the network has no {kind.value}-node; it needs at least one")


def check_node(nnet: Nnet, index: int) -> None:
    """Check the dimensions of the node, and of its input if it is a component's."""
    node = nnet.nodes[index]
    if node.kind is NodeKind.COMPONENT:
        check_node(nnet, index - 1)
        given, wanted = nnet.node_dim(index - 1), nnet.component_at(index).input_dim
        if given != wanted:
            name = quoted(nnet.component_names[node.component])
            raise NnetkitError(
                f"dimension mismatch: the input has dimension {given}, but component {name} "
                f"takes {wanted}"
            )
    elif node.kind is NodeKind.DIM_RANGE:
        available = nnet.node_dim(node.source)
        if node.dim_offset < 0 or node.dim_offset + node.dim > available:
            raise NnetkitError(
                f"dim-offset={node.dim_offset} dim={node.dim} does not fit in "
                f"{quoted(nnet.nodes[node.source].name)}, which has dimension {available}"
            )
    for part in walk(node.descriptor):
        if isinstance(part, Sum | Failover | Switch):
            first, *others = map(nnet.part_dim, operands(part))
            for dim in others:
                if dim != first:
                    raise NnetkitError(
                        f"dimension mismatch: {type(part).__name__} has operands of dimension "
                        f"{first} and {dim}"
                    )
    if not 0 < nnet.node_dim(index) <= MAX_DIM:
        raise NnetkitError(f"dimension {nnet.node_dim(index)} is not from 1 to {MAX_DIM}")


def orphan_nodes(nnet: Nnet) -> list[int]:
    """The nodes that no output depends on."""
    pending = [i for i, node in enumerate(nnet.nodes) if node.kind is NodeKind.OUTPUT]
    needed = set(pending)
    while pending:
        fresh = set(nnet.sources_of(pending.pop())) - needed
        needed |= fresh
        pending += fresh
    return [index for index in range(len(nnet.nodes)) if index not in needed]


def orphan_components(nnet: Nnet) -> list[int]:
    used = {node.component for node in nnet.nodes if node.kind is NodeKind.COMPONENT}
    return [index for index in range(len(nnet.components)) if index not in used]


def warn_of_orphans(nnet: Nnet) -> None:
    for index in orphan_components(nnet):
        log.warn(f"component {quoted(nnet.component_names[index])} is used by no node")
    for index in orphan_nodes(nnet):
        if nnet.nodes[index].kind is not NodeKind.COMPONENT_INPUT:
            log.warn(f"node {quoted(nnet.nodes[index].name)} is needed by no output")


def is_simple(nnet: Nnet) -> bool:
    """Whether it has an `output`, an `input`, and no other input unless one is `ivector`."""
    inputs = nnet.names_of(NodeKind.INPUT)
    has_ends = "output" in nnet.names_of(NodeKind.OUTPUT) and "input" in inputs
    return has_ends and (len(inputs) == 1 or "ivector" in inputs)
