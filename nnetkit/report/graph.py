"""A network as boxes and arrows, and those in Graphviz's dot language."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from nnetkit.nnet.descriptor_text import format_descriptor
from nnetkit.nnet.descriptors import NodeRef, Offset, Part, operands
from nnetkit.nnet.network import Nnet, NodeKind


class Box(NamedTuple):
    node: int
    name: str
    kind: str  # input, output, trained or fixed
    caption: str  # the type and the dimension
    detail: str  # what it reads, and its component


class Arrow(NamedTuple):
    source: int
    target: int
    label: str  # the offsets in time, unless there is only 0


def printable(text: str) -> str:
    """A name from a model, with anything invisible or undecodable spelled out."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def boxes_and_arrows(nnet: Nnet) -> tuple[list[Box], list[Arrow]]:
    names = [node.name for node in nnet.nodes]
    boxes, arrows = [], []
    for index, node in enumerate(nnet.nodes):
        if node.kind is NodeKind.COMPONENT_INPUT:
            continue
        descriptor, kind, what, details = node.descriptor, node.kind.value, node.kind.value, []
        if node.kind is NodeKind.COMPONENT:
            component, descriptor = nnet.component_at(index), nnet.nodes[index - 1].descriptor
            kind = "trained" if component.num_parameters else "fixed"
            what = component.type_name.removesuffix("Component")
            details.append(f"component={nnet.component_names[node.component]}")
            details.append(f"parameters={component.num_parameters}")
        elif node.kind is NodeKind.DIM_RANGE:
            kind, descriptor = "fixed", (NodeRef(node.source),)
            what = f"columns {node.dim_offset}:{node.dim_offset + node.dim - 1}"
        if descriptor:
            details.append(f"input={format_descriptor(descriptor, names)}")
        caption, detail = f"{what}, {nnet.node_dim(index)}", printable(" ".join(details))
        boxes.append(Box(index, printable(node.name), kind, caption, detail))
        offsets: dict[int, set[int]] = {}
        for source, t in (read for part in descriptor for read in _reads(part, 0)):
            offsets.setdefault(source, set()).add(t)
        for source, times in offsets.items():
            label = "" if times == {0} else ",".join(map(str, sorted(times)))
            arrows.append(Arrow(source, index, label))
    return boxes, arrows


def _reads(part: Part, t: int) -> Iterator[tuple[int, int]]:
    if isinstance(part, NodeRef):
        yield part.node, t
    for operand in operands(part):
        yield from _reads(operand, t + part.t if isinstance(part, Offset) else t)


_FILLS = {"input": "#dcefdc", "output": "#fbe3c8", "trained": "#d9e7fa", "fixed": "#f2f2f2"}


def dot_lines(nnet: Nnet) -> Iterator[str]:
    boxes, arrows = boxes_and_arrows(nnet)
    yield "digraph network {"
    yield '  node [shape=box, style="rounded,filled", fontname="sans-serif"];'
    yield '  edge [fontname="sans-serif", fontsize=10];'
    for box in boxes:
        label, tip = f"{_dot_text(box.name)}\\n{_dot_text(box.caption)}", _dot_text(box.detail)
        yield f'  n{box.node} [label="{label}", tooltip="{tip}", fillcolor="{_FILLS[box.kind]}"];'
    for source, target, label in arrows:
        yield f"  n{source} -> n{target}" + (f' [label=" {label}"];' if label else ";")
    yield "}"


def _dot_text(text: str) -> str:
    """Graphviz gives meaning to backslashes and to HTML entities, even in quotes."""
    for char, entity in (("&", "&amp;"), ('"', "&quot;"), ("<", "&lt;"), (">", "&gt;")):
        text = text.replace(char, entity)
    return text.replace("\\", "\\\\")
