"""Lets the first affine layer learn from inputs of a handy size.

Its inputs may be raw cepstra, some a hundred times the size of others, and a new channel may move
them by many standard deviations. Any step of the weights then throws the outputs far off. So for
the time of training, a fixed layer before it normalizes them, and is merged into it afterwards.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import numpy as np

from nnetkit.adapt.feature_shift import Probe, layers_over_features
from nnetkit.base.arrays import FloatArray
from nnetkit.nnet.components.affine import AffineComponent, FixedAffineComponent
from nnetkit.nnet.descriptors import NodeRef
from nnetkit.nnet.network import Nnet, Node, NodeKind
from nnetkit.nnet.surgery import add_component
from nnetkit.runtime.utterance import UtteranceIo

_NAME = "nnet-adapt.normalization"
_LONGEST_SHIFT = 4.0  # the distance that is left between the channels, in standard deviations
_LEAST_DEVIATION = 0.1  # over the median one; an i-vector of one speaker hardly varies


def first_trained_node(nnet: Nnet) -> int | None:
    return next((i for i in layers_over_features(nnet) if nnet.component_at(i).is_trained), None)


@contextmanager
def inputs_normalized(
    nnet: Nnet, utterances: Sequence[UtteranceIo], shift: FloatArray
) -> Iterator[None]:
    """After the block the network has its old structure. Other kinds of layer are left alone."""
    index = first_trained_node(nnet)
    if index is None or not isinstance(layer := nnet.component_at(index), AffineComponent):
        yield
        return
    probe = Probe(nnet, nnet.nodes[index - 1].name, utterances)  # the node of the layer's input
    new, old = probe.values(np.zeros_like(shift)), probe.values(shift)
    mean, deviations = old.mean(axis=0), old.std(axis=0)
    deviations = np.maximum(deviations, _LEAST_DEVIATION * np.median(deviations) or 1)
    # The direction from one channel to the other is shrunk. The layer then sees the two as nearly
    # one, and loses only that direction of its many.
    way = (new.mean(axis=0) - mean) / deviations
    shrinking = np.eye(len(way), dtype=np.float32)
    if (distance := np.linalg.norm(way)) > _LONGEST_SHIFT:
        shrinking -= (1 - _LONGEST_SHIFT / distance) * np.outer(way, way) / distance**2
    matrix = shrinking / deviations
    layer.weights, layer.bias = layer.weights * deviations, layer.bias + layer.weights @ mean

    nodes = list(nnet.nodes)
    component = add_component(nnet, _NAME, FixedAffineComponent(matrix, -matrix @ mean))
    nnet.nodes.append(replace(nodes[index - 1], name=f"{_NAME}_input"))
    nnet.nodes.append(Node(_NAME, NodeKind.COMPONENT, component=component))
    nnet.nodes[index - 1] = replace(nodes[index - 1], descriptor=(NodeRef(len(nnet.nodes) - 1),))
    yield
    nnet.nodes = nodes
    del nnet.components[component], nnet.component_names[component]
    layer.weights = layer.weights @ matrix
    layer.bias = layer.bias - layer.weights @ mean
