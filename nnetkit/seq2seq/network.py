"""The layers that have weights, and the network that owns them."""

from __future__ import annotations

import os
from typing import Any

from nnetkit.base.errors import located, quoted, suggestion
from nnetkit.compiler.requests import check_simple
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.words import EmbeddingComponent
from nnetkit.nnet.config import random_generator
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.validation import check_name
from nnetkit.seq2seq.errors import SequenceError, VariableTypeError
from nnetkit.seq2seq.functions import id_column, sigmoid, tanh
from nnetkit.seq2seq.graph.nodes import OPEN, Function, Level, Subnetwork, WeightedLayer
from nnetkit.seq2seq.graph.weights import Weights, component_from
from nnetkit.seq2seq.variables import Variable, as_variable, concat, row_wise

NnetOrPath = Nnet | str | os.PathLike[str]


def as_nnet(given: NnetOrPath) -> Nnet:
    """A path names a model, a config or an xconfig."""
    from nnetkit.nnet.loading import load_model_or_config

    if isinstance(given, str | os.PathLike):
        given = load_model_or_config(os.fspath(given), allow_commands=False).nnet
    if not isinstance(given, Nnet):
        kind = type(given).__name__
        raise VariableTypeError(f"expected the path of a model, config or xconfig, not {kind}")
    check_simple(given)
    return given


class Network(Weights):
    """Weights by name. A layer makes its own at first use; the same name is the same weights.

    A network that is `complete`, as a trained one is, refuses a name that it does not have.
    """

    def __init__(
        self, seed: int = 0, components: dict[str, Component] | None = None, complete: bool = False
    ) -> None:
        super().__init__(components)
        self.complete = complete
        self._random = random_generator(seed)

    def _require_layer(
        self, name: str, x: Variable, kind: str, shape: tuple[int, int], config: str
    ) -> None:
        """Make the layer, or check that the one of that name is of this kind and shape."""
        check_name(name)
        if x.dim == OPEN:
            raise SequenceError(f"layer {quoted(name)} needs an input of fixed width")
        found = self.components.get(name)
        if found is None and self.complete:
            nearest = suggestion(name, self.components)
            raise SequenceError(f"the network has no layer {quoted(name)}{nearest}")
        if found is None:
            with located(f"layer {quoted(name)}"):
                self.components[name] = component_from(f"{kind} {config}", self._random)
        elif found.type_name != f"{kind}Component" or found.tensor("weights").shape != shape:
            raise SequenceError(
                f"layer {quoted(name)} is used as {kind} with {shape[0]} x {shape[1]} weights, but "
                f"it is {found.info().split(', learning')[0]}"
            )

    def embedding(self, ids: Any, size: int, dim: int, name: str) -> Variable:
        """Rows of a table. An id outside it is refused when it is fed."""
        ids = id_column(ids)
        self._require_layer(
            name, ids, "Embedding", (size, dim), f"vocab-size={size} output-dim={dim}"
        )
        return row_wise(WeightedLayer(self, name), [ids], dim, vocabulary_size=size)

    def affine(self, x: Any, dim: int, name: str, bias: bool = True) -> Variable:
        """`x` may be a list, which is concatenated."""
        x = concat(x)
        config = f"input-dim={x.dim} output-dim={dim}" + (" bias-stddev=0" if bias else "")
        self._require_layer(name, x, "Affine" if bias else "Linear", (dim, x.dim), config)
        return row_wise(WeightedLayer(self, name), [x], dim)

    def tied_projection(self, x: Any, embedding: str) -> Variable:
        """The product of `x` with each row of the named embedding."""
        x, table = concat(x), self.components.get(embedding)
        if not isinstance(table, EmbeddingComponent):
            nearest = suggestion(embedding, self.components)
            raise SequenceError(f"there is no embedding named {quoted(embedding)}{nearest}")
        if table.output_dim != x.dim:
            raise SequenceError(f"{x} cannot be tied to an embedding of dim {table.output_dim}")
        return row_wise(WeightedLayer(self, embedding, tied=True), [x], len(table.weights))

    def lstm(self, x: Any, hidden: Any, cell: Any, name: str) -> tuple[Variable, Variable]:
        """The next (hidden, cell). The gates are input, forget, cell and output, in this order."""
        hidden, cell, is_new = as_variable(hidden), as_variable(cell), name not in self.components
        units = hidden.dim
        if cell.dim != units:
            raise SequenceError(f"the two states of LSTM {quoted(name)} differ: {hidden}, {cell}")
        gates = self.affine([concat(x), hidden], 4 * units, name)
        if is_new:
            self.components[name].tensor("bias")[units : 2 * units] = 1  # start by remembering
        both = row_wise(Function("PlainLstm cell-dim={last}"), [gates, cell], 2 * units)
        return both[:, units:], both[:, :units]

    def gru(self, x: Any, hidden: Any, name: str) -> Variable:
        """The next state. The reset gate acts after the recurrent product, as in cuDNN."""
        hidden = as_variable(hidden)
        units = hidden.dim
        from_input = self.affine(x, 3 * units, f"{name}.input")
        from_hidden = self.affine(hidden, 3 * units, f"{name}.hidden")
        gates = sigmoid(from_input[:, : 2 * units] + from_hidden[:, : 2 * units])
        reset, update = gates[:, :units], gates[:, units:]
        candidate = tanh(from_input[:, 2 * units :] + reset * from_hidden[:, 2 * units :])
        return candidate + update * (hidden - candidate)

    def subnetwork(self, x: Any, nnet: NnetOrPath, name: str, subsampling: int = 1) -> Variable:
        """Any nnet3 network, from its `input` to every `subsampling`-th frame of its `output`."""
        x, nnet = as_variable(x, True), as_nnet(nnet)
        dims = [nnet.node_dim(nnet.node_index(node)) for node in ("input", "output")]
        if dims[0] != x.dim or subsampling < 1 or nnet.find_node("ivector") is not None:
            raise SequenceError(
                f"network {quoted(name)} must have one input, of dim {x.dim} (it has {dims[0]}), "
                "no i-vector and a positive subsampling factor"
            )
        names = [f"{name}.{each}" for each in nnet.component_names]
        shared = [self.components.setdefault(*pair) for pair in zip(names, nnet.components)]
        origin = Subnetwork(self, Nnet(nnet.nodes, shared, names), subsampling)
        return Variable(origin, (x,), dims[1], Level.SEQUENCE)
