"""A network as a drawing: a box for each node, and an arrow from each node that it reads."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nnetkit.nnet.descriptor_text import format_descriptor
from nnetkit.nnet.descriptors import Descriptor, NodeRef, Offset, Part, operands
from nnetkit.nnet.network import Nnet, NodeKind
from nnetkit.report.drawing import Drawing, printable

_FILLS = {"input": "#dcefdc", "output": "#fbe3c8", "trained": "#d9e7fa", "fixed": "#f2f2f2"}


class Box(NamedTuple):
    node: int
    name: str
    kind: str  # input, output, trained or fixed
    caption: str  # the type and the dimension
    detail: str  # its component, and what it reads
    reads: Descriptor


def network_boxes(nnet: Nnet) -> list[Box]:
    """A component's node and the node that holds its input descriptor share one box."""
    names = [node.name for node in nnet.nodes]
    boxes = []
    for index, node in enumerate(nnet.nodes):
        if node.kind is NodeKind.COMPONENT_INPUT:
            continue
        kind = type_name = node.kind.value
        reads, details = node.descriptor, []
        if node.kind is NodeKind.COMPONENT:
            component = nnet.component_at(index)
            reads = nnet.nodes[index - 1].descriptor
            kind = "trained" if component.num_parameters else "fixed"
            type_name = component.type_name.removesuffix("Component")
            details.append(f"component={nnet.component_names[node.component]}")
            details.append(f"parameters={component.num_parameters}")
        elif node.kind is NodeKind.DIM_RANGE:
            kind, reads = "fixed", (NodeRef(node.source),)
            type_name = f"columns {node.dim_offset}:{node.dim_offset + node.dim - 1}"
        if reads:
            details.append(f"input={format_descriptor(reads, names)}")
        caption = f"{type_name}, {nnet.node_dim(index)}"
        boxes.append(
            Box(index, printable(node.name), kind, caption, printable(" ".join(details)), reads)
        )
    return boxes


def network_drawing(nnet: Nnet) -> Drawing:
    """An arrow is labelled with its offsets in time, unless the only one is 0."""
    drawing, boxes = Drawing("network", bgcolor="transparent"), network_boxes(nnet)
    for box in boxes:
        drawing.node(
            box.node,
            label=f"{box.name}\n{box.caption}",
            tooltip=box.detail,
            shape="box",
            style="rounded,filled",
            fontsize=12,
            fillcolor=_FILLS[box.kind],
            class_=box.kind,
        )
    for box in boxes:
        offsets_by_source: dict[int, set[int]] = {}
        for part in box.reads:
            for source, offset in _sources_and_offsets(part):
                offsets_by_source.setdefault(source, set()).add(offset)
        for source, offsets in offsets_by_source.items():
            if offsets == {0}:
                drawing.edge(source, box.node)
            else:
                drawing.edge(source, box.node, label=" " + ",".join(map(str, sorted(offsets))))
    return drawing


def _sources_and_offsets(part: Part, offset: int = 0) -> Iterator[tuple[int, int]]:
    if isinstance(part, NodeRef):
        yield part.node, offset
    if isinstance(part, Offset):
        offset += part.t
    for operand in operands(part):
        yield from _sources_and_offsets(operand, offset)
