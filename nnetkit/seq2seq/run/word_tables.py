"""In a search, a layer's product with the last word's embedding is looked up, not computed.

There are fewer words than a few batches have rays, and the product is a third of an LSTM's step.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from nnetkit.base.devices import to_host
from nnetkit.nnet.components.affine import AffineComponent
from nnetkit.nnet.components.linear import LinearComponent
from nnetkit.nnet.components.words import EmbeddingComponent
from nnetkit.seq2seq.graph.layers import Layer, Network
from nnetkit.seq2seq.graph.loops import Search, is_step, needed
from nnetkit.seq2seq.graph.variables import IDS, Op, Variable, concat, row_wise
from nnetkit.seq2seq.run.engine import Engine
from nnetkit.seq2seq.run.frames import Frames
from nnetkit.seq2seq.run.row_graph import RowGraph

_MAX_VALUES = 1 << 24  # in one table
_ROWS = 512  # of a table, that are computed at once


def _parts(variable: Variable) -> list[Variable]:
    if variable.op is not Op.CONCAT:
        return [variable]
    return [part for each in variable.inputs for part in _parts(each)]


def _component(variable: Variable) -> object:
    layer = variable.detail
    return layer.network.components[layer.name] if variable.op is Op.LAYER else None


class _Table:
    """`result` stands for an affine layer: a row of the table, plus the other columns' product."""

    def __init__(
        self,
        engine: Engine,
        name: str,
        layer: Variable,
        words: set[Variable],
        ids: Variable,
        size: int,
    ) -> None:
        self._whole = layer.detail.network.components[layer.detail.name]
        parts, own = _parts(layer.inputs[0]), Network()
        self._columns = np.repeat([each in words for each in parts], [each.dim for each in parts])
        weights, dtype = self._whole.tensor("weights").astype(engine.dtype), engine.dtype
        self._word = AffineComponent(weights[:, self._columns].copy(), np.zeros(layer.dim, dtype))
        self._rest = LinearComponent(weights[:, ~self._columns].copy())
        self._table = EmbeddingComponent(np.zeros((size, layer.dim), dtype))

        def apply(kind: str, x: list[Variable]) -> Variable:
            own.components[f"{name}.{kind}"] = getattr(self, f"_{kind}")
            return row_wise(Op.LAYER, [concat(x)], layer.dim, Layer(own, f"{name}.{kind}"))

        product = apply("word", [each for each in parts if each in words])
        self._graph = RowGraph(engine, name, [product], lambda each: True, Frames)
        self.result = apply("table", [ids]) + apply("rest", [x for x in parts if x not in words])

    def fill(self) -> None:
        weights, table = self._whole.tensor("weights"), self._table.weights
        self._word.weights[:], self._rest.weights[:] = (
            weights[:, self._columns],
            weights[:, ~self._columns],
        )
        self._word.bias[:] = getattr(self._whole, "bias", 0)
        frames = self._graph.shape(min(_ROWS, len(table)), [1])
        frames.start(1, {})
        for start in range(0, len(table), _ROWS):
            ids = np.arange(start, min(start + _ROWS, len(table)))
            table[ids] = to_host(frames.forward(0, {0: ids[:, None]})[0][: len(ids)])


class WordTables:
    """`search` is the given one, with tables in the layers that mix the word with more."""

    def __init__(self, engine: Engine, search: Search) -> None:
        self._engine, self._versions = engine, [-1]
        self._tables: list[_Table] = []
        found, states = needed(search.roots, search.states)
        ids = [
            s.current for s in states if (s.following.op, s.following.detail) == (Op.SELECTED, IDS)
        ]
        words = set(ids[:1])  # what depends on nothing but the last word
        sizes = []
        new: dict[Variable, Variable] = {}
        for variable in filter(is_step, found):
            component, inputs = _component(variable), variable.inputs
            if inputs and words.issuperset(inputs):
                words.add(variable)
                if isinstance(component, EmbeddingComponent) and inputs[0] in ids:
                    sizes += [] if variable.detail.tied else [len(component.weights)]
            elif inputs:
                layer = new[variable] = replace(
                    variable, inputs=tuple(new.get(x, x) for x in inputs)
                )
                parts = _parts(layer.inputs[0])
                if (
                    isinstance(component, AffineComponent | LinearComponent)
                    and not (engine.training or words.isdisjoint(parts))
                    and 0 < min(sizes, default=0) * layer.dim <= _MAX_VALUES
                ):
                    name = f"{layer.detail.name}.{next(engine.serial_numbers)}"
                    self._tables.append(_Table(engine, name, layer, words, ids[0], min(sizes)))
                    new[variable] = self._tables[-1].result
        self.search = replace(
            search,
            states=[replace(s, following=new.get(s.following, s.following)) for s in states],
            log_probs=new.get(search.log_probs, search.log_probs),
            stop=search.stop and new.get(search.stop, search.stop),
        )

    def refresh(self) -> None:
        """Fill the tables, if the weights have changed."""
        if self._versions != self._engine.versions:
            self._versions = self._engine.versions
            for table in self._tables:
                table.fill()
