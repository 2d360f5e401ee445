"""Builds the looped program of a network."""

from __future__ import annotations

from dataclasses import replace

from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.compile import compile_segments
from nnetkit.compiler.looped import StreamLayout, chunk_requests
from nnetkit.compiler.time_use import with_ivector_period
from nnetkit.computation.program import Program
from nnetkit.nnet.descriptors import NodeRef, Part, ReplaceIndex, Round, rebuilt
from nnetkit.nnet.model_file import StoredModel
from nnetkit.nnet.network import Nnet
from nnetkit.optimize.looping import MAX_SEGMENTS, tie_loop


def compile_looped(model: StoredModel, layout: StreamLayout, sequences: int = 1) -> Program:
    """Its matrices and their order do not depend on the number of sequences."""
    nnet = with_ivector_period(model.nnet, layout.chunk)
    count = 5  # chunks to compile, in which two must start from the same state
    while count <= MAX_SEGMENTS:
        requests = chunk_requests(nnet, layout, 2 * layout.warm_up + count, sequences)
        looped = tie_loop(nnet, compile_segments(nnet, requests), layout.warm_up + 1)
        if looped:
            return Program(replace(model, nnet=nnet), requests[0], looped, layout.subsampling)
        count *= 2
    raise NnetkitError(f"the network's chunks do not repeat within {MAX_SEGMENTS}; use longer ones")


def with_one_ivector(nnet: Nnet) -> Nnet:
    """A looped program's network takes an i-vector for each chunk. This one takes one for all."""
    ivector = nnet.find_node("ivector")

    def pinned(part: Part) -> Part:
        if isinstance(part, NodeRef) and part.node == ivector:
            return ReplaceIndex(part, "t", 0)
        return part

    def without_period(part: Part) -> Part:
        if isinstance(part, Round) and isinstance(part.source, NodeRef):
            return part.source if part.source.node == ivector else part
        return part

    nodes = [
        replace(node, descriptor=rebuilt(rebuilt(node.descriptor, without_period), pinned))
        for node in nnet.nodes
    ]
    return Nnet(nodes, nnet.components, nnet.component_names)
