"""Writes nodes that work row by row as the config of an nnet3 network."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nnetkit.base.devices import to_host
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.linear import LinearComponent
from nnetkit.nnet.config import add_nodes
from nnetkit.nnet.network import Nnet
from nnetkit.runtime.steps.workspace import TIED, RowNetwork, Workspace
from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.nodes import (
    APPEND,
    Descriptor,
    DimRange,
    Function,
    SeqNode,
    WeightedLayer,
    in_order,
)
from nnetkit.seq2seq.graph.weights import component_from


class Subgraph:
    """The outputs, and what they are made from, as far back as the nodes are `inside`.

    `inputs` and `outputs` map the names of the network's input and output nodes to ours.
    """

    def __init__(self, outputs: Sequence[SeqNode], inside: Callable[[SeqNode], bool]) -> None:
        def is_member(node: SeqNode) -> bool:
            return node.is_row_wise and inside(node)

        order = in_order(outputs, is_member)
        self._members = [node for node in order if is_member(node)]
        inputs = [node for node in order if not is_member(node)]
        self.inputs = {f"input-{number}": node for number, node in enumerate(inputs)}
        self.outputs = {f"output-{number}": node for number, node in enumerate(outputs)}
        self._id_readers = [node for node in self._members if node.vocabulary_size]

    def check_ids(self, node: SeqNode, values: NDArray[Any]) -> None:
        """The components would take an unknown word for zeros, in silence."""
        for reader in self._id_readers:
            if reader.inputs[-1] is node:
                _check_ids(to_host(values), reader.vocabulary_size)

    def network(
        self, workspace: Workspace, name: str, derivs_at: Collection[SeqNode] | None = None
    ) -> RowNetwork:
        """With `derivs_at` it has a backward pass, which gives the derivatives by those nodes."""
        return RowNetwork(
            workspace.unique_name(name),
            partial(self._nnet, workspace.training),
            has_backward=derivs_at is not None,
            inputs_with_derivs=[n for n, node in self.inputs.items() if node in (derivs_at or ())],
        )

    def _nnet(self, training: bool, input_widths: Mapping[str, int]) -> Nnet:
        lines = [f"input-node name={name} dim={input_widths[name]}" for name in self.inputs]
        descriptors = {node: name for name, node in self.inputs.items()}  # how each node is read
        widths = {node: input_widths[name] for name, node in self.inputs.items()}
        components: dict[str, Component] = {}
        for node in self._members:
            origin, name = node.origin, f"node-{len(lines)}"
            operands = ", ".join(descriptors[each] for each in node.inputs)
            operand_widths = [widths[each] for each in node.inputs]
            if isinstance(origin, Descriptor):
                descriptors[node] = origin.text.format(operands)
                if origin == APPEND:
                    widths[node] = sum(operand_widths)
                else:
                    widths[node] = node.dim or operand_widths[0]
            elif isinstance(origin, DimRange):
                columns = f"dim-offset={origin.offset} dim={node.dim}"
                lines.append(f"dim-range-node name={name} input-node={operands} {columns}")
                descriptors[node], widths[node] = name, node.dim
            else:
                used, component = _component_of(node, operand_widths, training)
                components.setdefault(used, component)
                name = f"{used}-{len(lines)}"
                lines.append(
                    f"component-node name={name} component={used} input=Append({operands})"
                )
                descriptors[node], widths[node] = name, component.output_dim
        for name, node in self.outputs.items():
            lines.append(f"output-node name={name} input={descriptors[node]}")
        nnet = Nnet([], list(components.values()), list(components))
        add_nodes(nnet, lines)
        return nnet


def _component_of(node: SeqNode, widths: Sequence[int], training: bool) -> tuple[str, Component]:
    """The component and its name. A Function's is made from its config, as in `Tanh-3`."""
    origin = node.origin
    if isinstance(origin, WeightedLayer) and origin.tied:
        return origin.name + TIED, LinearComponent(origin.component.tensor("weights"))
    if isinstance(origin, WeightedLayer):
        return origin.name, origin.component
    assert isinstance(origin, Function)
    config = origin.config.format(first=widths[0], last=widths[-1], total=sum(widths))
    component = component_from(config, np.random.default_rng(0))
    component.set_test_mode(not training)
    return re.sub(r" [a-z-]+=", "-", config), component


def _check_ids(ids: NDArray[Any], size: int) -> None:
    wrong = ids[~((ids >= 0) & (ids < size) & (ids == np.floor(ids)))]
    if wrong.size:
        raise SequenceError(f"the id {wrong[0]:g} is not a whole number from 0 to {size - 1}")
