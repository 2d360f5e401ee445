"""How many frames around an output a network reads, and whether chunking changes its answer."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from nnetkit.base import indexes as ix
from nnetkit.base.errors import NnetkitError
from nnetkit.compiler.computability import Computability
from nnetkit.compiler.graph import ordered_groups
from nnetkit.nnet.descriptors import Const, NodeRef, Offset, Part, ReplaceIndex, Sum, operands
from nnetkit.nnet.network import Nnet, NodeKind

MAX_CONTEXT = 10_000
MAX_MODULUS = 1_000
_WINDOWS = (640, 640 * 16)  # Kaldi's, which are 40 times a power of two


def network_context(nnet: Nnet) -> tuple[int, int]:
    """The frames of `input` that `output` needs on its left and on its right."""
    modulus = nnet.modulus
    if modulus > MAX_MODULUS:
        raise NnetkitError(f"the network's modulus is {modulus}; the limit is {MAX_MODULUS}")
    output, ivector = nnet.node_index("output"), nnet.find_node("ivector")
    shifts = np.arange(modulus)  # each shift in time is tried as a sequence of its own
    for window in _WINDOWS:
        frames = ix.pack(shifts, np.arange(window)[:, None] + shifts)
        inputs = {nnet.node_index("input"): ix.unique(frames)}
        if ivector is not None:
            times = np.arange(-modulus, window)[:, None] + shifts
            inputs[ivector] = ix.unique(ix.pack(shifts, times))
        computable = Computability(nnet, inputs).node(output, frames).reshape(window, modulus)
        if computable.any(axis=0).all():
            first = computable.argmax(axis=0)
            gaps = ~computable & (np.arange(window)[:, None] > first)
            end = np.where(gaps.any(axis=0), gaps.argmax(axis=0), window)
            return int(first.max()), int(window - end.min())
    raise NnetkitError(
        f"the output cannot be computed from {MAX_CONTEXT} frames of input; "
        "does a recurrence lack IfDefined?"
    )


class TimeUse(NamedTuple):
    """How `output` uses time."""

    finite: bool  # each frame is one fixed function of its context: any chunking gives the same
    causal: bool  # frames beyond the right context never matter: a chunk may be padded there


def time_use(nnet: Nnet) -> TimeUse:
    sources = [nnet.sources_of(node) for node in range(len(nnet.nodes))]
    groups = ordered_groups(sources, [nnet.node_index("output")])
    nodes = [node for group in groups for node in group]
    ivector = nnet.find_node("ivector")
    pinned = ReplaceIndex(NodeRef(-1 if ivector is None else ivector), "t", 0)

    def plain(part: Part) -> bool:
        if isinstance(part, NodeRef):
            return part.node != ivector
        if isinstance(part, ReplaceIndex) and isinstance(part.source, NodeRef):
            return ReplaceIndex(NodeRef(part.source.node), part.variable, part.value) == pinned
        if isinstance(part, Offset) and part.x:
            return False
        return isinstance(part, Offset | Sum | Const) and all(map(plain, operands(part)))

    components = [node for node in nodes if nnet.nodes[node].kind is NodeKind.COMPONENT]
    if any(nnet.component_at(node).reach is None for node in components):
        return TimeUse(False, False)
    parts = [part for node in nodes for part in nnet.nodes[node].descriptor]
    if len(groups) == len(nodes) and all(map(plain, parts)):
        return TimeUse(True, True)
    return TimeUse(False, False)
