"""Spares a network of finite context the work on its edge padding.

Padding repeats the edge frames. So beyond its own reach, each node repeats its edge value too, and
a reader can take that one row. An utterance shorter than the context costs about half as much.
"""

from __future__ import annotations

from dataclasses import replace

from nnetkit.compiler.time_use import input_reaches
from nnetkit.nnet.descriptors import Clamp, NodeRef, Part, rebuilt
from nnetkit.nnet.network import Nnet, NodeKind


def with_clamped_edges(nnet: Nnet, frames: int, step: int) -> Nnet:
    """The same components, reading `input` only at times 0 to `frames` - 1."""
    reaches = input_reaches(nnet)

    def clamped(part: Part) -> Part:
        if not (isinstance(part, NodeRef) and part.node in reaches):
            return part
        low, high = reaches[part.node]
        # Rows off the subsampling's grid would make the layers below run at the full rate.
        period = 1 if nnet.nodes[part.node].kind is NodeKind.INPUT else step
        return Clamp(part, -high, frames - 1 - low, period)

    nodes = [replace(node, descriptor=rebuilt(node.descriptor, clamped)) for node in nnet.nodes]
    return Nnet(nodes, nnet.components, nnet.component_names)
