"""Low-rank approximations of affine components."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from nnetkit.base import log
from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import NnetkitError, quoted
from nnetkit.nnet import surgery
from nnetkit.nnet.components.affine import AffineComponent, NaturalGradientAffineComponent
from nnetkit.nnet.components.linear import LinearComponent
from nnetkit.nnet.descriptors import NodeRef
from nnetkit.nnet.network import Nnet, Node, NodeKind


def reduce_rank(nnet: Nnet, chosen: Iterable[int], rank: int) -> int:
    """Give the components' weights that rank. Returns how many were changed."""
    layers = list(_wider_than(nnet, chosen, rank))
    for _, name, affine in layers:
        left, values, right = _decompose(name, affine)
        affine.weights = ((left[:, :rank] * values[:rank]) @ right[:rank]).astype(np.float32)
        log.info(f"{name}: the singular values sum to {values[:rank].sum():g} of {values.sum():g}")
    return len(layers)


def factorize(
    nnet: Nnet, chosen: Iterable[int], bottleneck: int, energy: float, shrinkage: float
) -> int:
    """Split each component, and its nodes, into `NAME_a` and `NAME_b`. Returns how many.

    If `energy` is positive, the bottleneck is the narrowest that keeps this share of the squared
    singular values. A component stays whole unless its weights shrink to the share `shrinkage`.
    """
    halves = {}
    for index, name, affine in list(_wider_than(nnet, chosen, bottleneck)):
        left, values, right = _decompose(name, affine)
        kept = np.cumsum(values**2)
        rank = int(np.searchsorted(kept, energy * kept[-1])) + 1 if energy > 0 else bottleneck
        share = rank * (affine.input_dim + affine.output_dim) / affine.weights.size
        if share > shrinkage:
            log.info(f"{name} stays whole: rank {rank} needs {share:.3g} times as many weights")
            continue
        roots = np.sqrt(values[:rank])
        first = LinearComponent((roots[:, None] * right[:rank]).astype(np.float32))
        second_weights = (left[:, :rank] * roots).astype(np.float32)
        second = NaturalGradientAffineComponent(second_weights, affine.bias)
        first.copy_training_settings(affine)
        second.copy_training_settings(affine)
        halves[index] = surgery.add_component(nnet, f"{name}_a", first)
        surgery.add_component(nnet, f"{name}_b", second)
        log.info(
            f"{name}: rank {rank} needs {share:.3g} times as many weights; the squared singular "
            f"values sum to {kept[rank - 1]:g} of {kept[-1]:g}"
        )
    if halves:
        _split_nodes(nnet, halves)
        surgery.remove_orphan_nodes(nnet)
        surgery.remove_orphan_components(nnet)
    return len(halves)


def _wider_than(
    nnet: Nnet, chosen: Iterable[int], rank: int
) -> Iterator[tuple[int, str, AffineComponent]]:
    for index in chosen:
        name, component = nnet.component_names[index], nnet.components[index]
        if not isinstance(component, AffineComponent):
            log.warn(f"skipping {quoted(name)}: it is a {component.type_name}, not an affine one")
        elif min(component.weights.shape) <= rank:
            shape = f"{component.input_dim} -> {component.output_dim}"
            log.warn(f"skipping {quoted(name)}: it is {shape}, so its rank is at most {rank}")
        else:
            yield index, name, component


def _decompose(name: str, affine: AffineComponent) -> tuple[FloatArray, FloatArray, FloatArray]:
    if not np.isfinite(affine.weights).all():
        raise NnetkitError(f"component {quoted(name)} has NaN or infinity among its weights")
    left, values, right = np.linalg.svd(affine.weights.astype(np.float64), full_matrices=False)
    return left, values, right


def _split_nodes(nnet: Nnet, halves: Mapping[int, int]) -> None:
    """`halves` gives the first half of each split component. The second one follows it."""
    count, taken = len(nnet.nodes), {node.name for node in nnet.nodes}
    nodes: list[Node] = []
    numbers = {}
    # Kaldi's order: the inputs move to the front.
    for old in sorted(range(count), key=lambda i: nnet.nodes[i].kind is not NodeKind.INPUT):
        node = nnet.nodes[old]
        if node.kind is NodeKind.COMPONENT and node.component in halves:
            first, second, half = f"{node.name}_a", f"{node.name}_b", halves[node.component]
            if clashes := taken & {first, second, f"{first}_input", f"{second}_input"}:
                raise NnetkitError(f"the network already has a node named {quoted(min(clashes))}")
            nodes[-1] = replace(nodes[-1], name=f"{first}_input")
            numbers[count + old] = len(nodes)  # a number that no old node has
            nodes.append(Node(first, NodeKind.COMPONENT, component=half))
            between = (NodeRef(count + old),)
            nodes.append(Node(f"{second}_input", NodeKind.COMPONENT_INPUT, descriptor=between))
            node = Node(second, NodeKind.COMPONENT, component=half + 1)
        numbers[old] = len(nodes)
        nodes.append(node)
    surgery.set_nodes(nnet, nodes, numbers)
