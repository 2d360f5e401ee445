"""In a search, a layer's product with the last word's embedding is looked up, not computed.

There are fewer words than a few batches have rays, and the product is a third of an LSTM's step.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from nnetkit.base.devices import to_host
from nnetkit.nnet.components.affine import AffineComponent
from nnetkit.nnet.components.linear import LinearComponent
from nnetkit.nnet.components.words import EmbeddingComponent
from nnetkit.runtime.steps.padded_runs import PaddedRunner
from nnetkit.runtime.steps.workspace import Workspace
from nnetkit.seq2seq.graph.loops import BeamLoop, needed
from nnetkit.seq2seq.graph.nodes import (
    APPEND,
    NO_OP,
    SUM,
    Descriptor,
    Level,
    SeqNode,
    WeightedLayer,
)
from nnetkit.seq2seq.graph.subgraph import Subgraph
from nnetkit.seq2seq.graph.weights import Weights

_MAX_VALUES = 1 << 24  # in one table
_ROWS_AT_ONCE = 512


def _appended_parts(nodes: Sequence[SeqNode]) -> list[SeqNode]:
    parts = []
    for node in nodes:
        parts += _appended_parts(node.inputs) if node.origin == APPEND else [node]
    return parts


class WordTable:
    """`result` stands for an affine layer: a row of the table, plus the other inputs' product."""

    def __init__(
        self,
        workspace: Workspace,
        layer: SeqNode,
        from_word: Collection[SeqNode],
        ids: SeqNode,
        size: int,
    ) -> None:
        assert isinstance(layer.origin, WeightedLayer)
        self._whole, parts = layer.origin.component, _appended_parts(layer.inputs)
        others = tuple(part for part in parts if part not in from_word)
        self._other_columns = np.repeat([x in others for x in parts], [x.dim for x in parts])
        self._table = EmbeddingComponent(np.zeros((size, layer.dim), workspace.dtype))
        shape = layer.dim, self._other_columns.sum()
        self._rest = LinearComponent(np.zeros(shape, workspace.dtype))

        name = workspace.unique_name(f"{layer.origin.name}.table")
        own = Weights({name: self._table, f"{name}.rest": self._rest})
        looked_up = replace(
            layer, origin=WeightedLayer(own, name), inputs=(ids,), vocabulary_size=size
        )
        rest = replace(layer, origin=WeightedLayer(own, f"{name}.rest"), inputs=others)
        total = replace(layer, origin=SUM, inputs=(looked_up, rest))
        self.result = replace(layer, origin=NO_OP, inputs=(total,))

        # A word's row of the table is the layer's output when its other inputs are zero.
        zeros = {
            x: SeqNode(Descriptor(f"Const(0, {x.dim})"), (), x.dim, Level.STEP) for x in others
        }
        word_alone = replace(layer, inputs=tuple(zeros.get(part, part) for part in parts))
        self._graph = Subgraph([word_alone], lambda node: True)
        self._network = self._graph.network(workspace, f"{name}.rows")
        self._runner = PaddedRunner(workspace)

    def fill(self) -> None:
        self._rest.weights[:] = self._whole.tensor("weights")[:, self._other_columns]
        (input_name,), (output_name,) = self._graph.inputs, self._graph.outputs
        table = self._table.weights
        rows = min(_ROWS_AT_ONCE, len(table))
        for start in range(0, len(table), rows):
            ids = np.arange(start, min(start + rows, len(table)))
            results = self._runner.forward_rows(self._network, rows, {input_name: ids[:, None]}, 0)
            table[ids] = to_host(results[output_name][: len(ids)])


def _mixes_word_with_more(node: SeqNode, from_word: set[SeqNode]) -> bool:
    return (
        isinstance(node.origin, WeightedLayer)
        and isinstance(node.origin.component, AffineComponent | LinearComponent)
        and not from_word.isdisjoint(_appended_parts(node.inputs))
    )


def with_word_tables(workspace: Workspace, search: BeamLoop) -> tuple[BeamLoop, list[WordTable]]:
    """The same search with tables in place of the layers that gain by one, and the tables."""
    nodes, states = needed(search.step_outputs, search.states)
    ids = next((state.current for state in states if state.following is search.chosen_ids), None)
    sizes = [x.vocabulary_size for x in nodes if x.vocabulary_size and x.inputs == (ids,)]
    if workspace.training or not (ids and sizes):
        return search, []

    from_word = {ids}  # what depends on nothing but the last word
    replaced: dict[SeqNode, SeqNode] = {}
    tables = []
    for node in filter(lambda node: node.in_step and node.inputs, nodes):
        if from_word.issuperset(node.inputs):
            from_word.add(node)
            continue
        new = replace(node, inputs=tuple(replaced.get(each, each) for each in node.inputs))
        if _mixes_word_with_more(new, from_word) and min(sizes) * new.dim <= _MAX_VALUES:
            tables.append(WordTable(workspace, new, from_word, ids, min(sizes)))
            new = tables[-1].result
        replaced[node] = new
    states = [replace(s, following=replaced.get(s.following, s.following)) for s in states]
    log_probs = replaced.get(search.log_probs, search.log_probs)
    stop = search.stop and replaced.get(search.stop, search.stop)
    return replace(search, states=states, log_probs=log_probs, stop=stop), tables
