"""Merges consecutive affine layers, for a model that will not be trained again."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial

import numpy as np

from nnetkit.nnet import surgery
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.affine import AffineComponent, FixedAffineComponent
from nnetkit.nnet.descriptor_text import inside_sums, shifted
from nnetkit.nnet.descriptors import Descriptor, NodeRef, Offset
from nnetkit.nnet.network import Nnet, NodeKind

_MAX_ROUNDS = 10  # only a cycle of affine layers, which cannot be computed, would need more


def collapse(nnet: Nnet) -> None:
    """Merge an affine layer into the affine or fixed-scale one that reads it, and drop orphans.

    The merged component is named `FIRST.SECOND`, and its node keeps the second one's name.
    No component is changed, so another network may share them.
    """
    merged: dict[tuple[int, int], int | None] = {}
    nodes = [i for i, node in enumerate(nnet.nodes) if node.kind is NodeKind.COMPONENT]
    for _ in range(_MAX_ROUNDS):
        if not sum(_absorb_source(nnet, index, merged) for index in nodes):
            break
    surgery.remove_orphan_nodes(nnet)
    surgery.remove_orphan_components(nnet)


def _absorb_source(nnet: Nnet, index: int, merged: dict[tuple[int, int], int | None]) -> bool:
    """Merge into node `index` the layer that it reads, if that can be done.

    `merged` remembers the result for each pair of components: the new one's number, or None.
    """
    source, shifts = _splice(nnet.nodes[index - 1].descriptor)
    if source is None or nnet.nodes[source].kind is not NodeKind.COMPONENT:
        return False
    pair = nnet.nodes[source].component, nnet.nodes[index].component
    if pair not in merged:
        name = ".".join(nnet.component_names[each] for each in pair)
        both = _product(*(nnet.components[each] for each in pair))
        is_new = name not in nnet.component_names
        merged[pair] = surgery.add_component(nnet, name, both) if both and is_new else None
    component = merged[pair]
    if component is None:
        return False
    descriptor = tuple(
        inside_sums(partial(shifted, t=t, x=x), part)
        for t, x in shifts
        for part in nnet.nodes[source - 1].descriptor
    )
    nnet.nodes[index - 1] = replace(nnet.nodes[index - 1], descriptor=descriptor)
    nnet.nodes[index] = replace(nnet.nodes[index], component=component)
    return True


def _splice(descriptor: Descriptor) -> tuple[int | None, list[tuple[int, int]]]:
    """The node and its shifts in t and x, if the descriptor only appends shifts of one node."""
    parts = [part if isinstance(part, Offset) else None for part in descriptor]
    sources = {offset.source if offset else part for offset, part in zip(parts, descriptor)}
    source = sources.pop()
    if sources or not isinstance(source, NodeRef) or source.scale != 1:
        return None, []
    return source.node, [(offset.t, offset.x) if offset else (0, 0) for offset in parts]


def _product(first: Component, second: Component) -> Component | None:
    """One component for `second` applied to shifts of `first`, or None if there is no gain."""
    if isinstance(first, AffineComponent | FixedAffineComponent) and isinstance(
        second, AffineComponent
    ):
        if first.input_dim > first.output_dim:  # a bottleneck, which is cheaper as it is
            return None
        blocks = second.weights.reshape(-1, first.output_dim)  # a row for each output and shift
        weights = (blocks @ first.weights).reshape(second.output_dim, -1)
        shifts = second.input_dim // first.output_dim
        return AffineComponent(weights, second.bias + second.weights @ np.tile(first.bias, shifts))
    is_scale = second.type_name == "FixedScaleComponent" and second.input_dim == first.output_dim
    if is_scale and isinstance(first, AffineComponent):
        scales, scaled = second.tensor("scales"), copy.copy(first)
        scaled.weights, scaled.bias = first.weights * scales[:, None], first.bias * scales
        return scaled
    return None
