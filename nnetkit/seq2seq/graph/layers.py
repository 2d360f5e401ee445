"""The layers that cells are written from, and the network that owns their weights."""

from __future__ import annotations

import os
from typing import Any, NamedTuple

import numpy as np

from nnetkit.base.arrays import FloatArray
from nnetkit.base.errors import located, quoted, suggestion
from nnetkit.nnet.component import Component
from nnetkit.nnet.components.registry import new_component
from nnetkit.nnet.components.words import EmbeddingComponent
from nnetkit.nnet.config import random_generator
from nnetkit.nnet.config_line import ConfigLine
from nnetkit.nnet.network import Nnet
from nnetkit.nnet.validation import check_name
from nnetkit.seq2seq.errors import SequenceError, VariableTypeError
from nnetkit.seq2seq.graph.sequences import as_memory, padding_offsets
from nnetkit.seq2seq.graph.variables import (
    OPEN,
    Level,
    Op,
    Variable,
    as_variable,
    concat,
    function,
    row_wise,
)


class Layer(NamedTuple):
    network: Network
    name: str
    tied: bool = False  # an embedding's table, used as the weights of a projection


class Subnetwork(NamedTuple):
    network: Network
    nnet: Nnet
    subsampling: int


def component_from(config: str, random: np.random.Generator) -> Component:
    """From a type without its ending, and the options: `Tanh dim=3`."""
    kind, _, options = config.partition(" ")
    return new_component(ConfigLine(f"component type={kind}Component {options}"), random)


NnetOrPath = Nnet | str | os.PathLike[str]


def as_nnet(given: NnetOrPath) -> Nnet:
    """A path names a model, a config or an xconfig."""
    from nnetkit.compiler.requests import check_simple
    from nnetkit.nnet.loading import load_model_or_config

    if isinstance(given, str | os.PathLike):
        given = load_model_or_config(os.fspath(given), allow_commands=False).nnet
    if not isinstance(given, Nnet):
        kind = type(given).__name__
        raise VariableTypeError(f"expected the path of a model, config or xconfig, not {kind}")
    check_simple(given)
    return given


class Network:
    """Weights by name. A layer makes its own at first use; the same name is the same weights.

    A network that is `complete`, as a trained one is, refuses a name that it does not have.
    """

    def __init__(
        self, seed: int = 0, components: dict[str, Component] | None = None, complete: bool = False
    ) -> None:
        self.components = dict(components or {})
        self.complete = complete
        self.version = 0
        self._random = random_generator(seed)

    def parameters(self) -> dict[tuple[str, str], FloatArray]:
        """By layer and tensor. After changing the arrays, call `changed`."""
        return {
            (name, tensor): component.tensor(tensor)
            for name, component in self.components.items()
            for tensor in component.parameter_names
        }

    def changed(self) -> None:
        """Make sessions read the weights again."""
        self.version += 1

    def _layer(
        self, name: str, x: Variable, kind: str, shape: tuple[int, int], config: str
    ) -> None:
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
        ids = _column(ids, "ids")
        self._layer(name, ids, "Embedding", (size, dim), f"vocab-size={size} output-dim={dim}")
        return row_wise(Op.LAYER, [ids], dim, Layer(self, name))

    def affine(self, x: Any, dim: int, name: str, bias: bool = True) -> Variable:
        """`x` may be a list, which is concatenated."""
        x = concat(x)
        config = f"input-dim={x.dim} output-dim={dim}" + (" bias-stddev=0" if bias else "")
        self._layer(name, x, "Affine" if bias else "Linear", (dim, x.dim), config)
        return row_wise(Op.LAYER, [x], dim, Layer(self, name))

    def tied_projection(self, x: Any, embedding: str) -> Variable:
        """The product of `x` with each row of the named embedding."""
        x, table = concat(x), self.components.get(embedding)
        if not isinstance(table, EmbeddingComponent):
            nearest = suggestion(embedding, self.components)
            raise SequenceError(f"there is no embedding named {quoted(embedding)}{nearest}")
        if table.output_dim != x.dim:
            raise SequenceError(f"{x} cannot be tied to an embedding of dim {table.output_dim}")
        return row_wise(Op.LAYER, [x], len(table.weights), Layer(self, embedding, True))

    def lstm(self, x: Any, hidden: Any, cell: Any, name: str) -> tuple[Variable, Variable]:
        """The next (hidden, cell). The gates are input, forget, cell and output, in this order."""
        hidden, cell, is_new = as_variable(hidden), as_variable(cell), name not in self.components
        units = hidden.dim
        if cell.dim != units:
            raise SequenceError(f"the two states of LSTM {quoted(name)} differ: {hidden}, {cell}")
        gates = self.affine([concat(x), hidden], 4 * units, name)
        if is_new:
            self.components[name].tensor("bias")[units : 2 * units] = 1  # start by remembering
        both = function("PlainLstm cell-dim={last}", [gates, cell], 2 * units)
        return both[:, units:], both[:, :units]

    def gru(self, x: Any, hidden: Any, name: str) -> Variable:
        """The next state. The reset gate acts after the recurrent product, as in cuDNN."""
        hidden = as_variable(hidden)
        units = hidden.dim
        fresh = self.affine(x, 3 * units, f"{name}.input")
        old = self.affine(hidden, 3 * units, f"{name}.hidden")
        gates = sigmoid(fresh[:, : 2 * units] + old[:, : 2 * units])
        candidate = tanh(fresh[:, 2 * units :] + gates[:, :units] * old[:, 2 * units :])
        return candidate + gates[:, units:] * (hidden - candidate)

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
        detail = Subnetwork(self, Nnet(nnet.nodes, shared, names), subsampling)
        return Variable(Op.SUBNETWORK, (x,), dims[1], Level.SEQUENCE, detail)


def _column(x: Any, what: str) -> Variable:
    column = as_variable(x)
    if column.dim != 1:
        raise SequenceError(f"{what} must be one column, but {column} was given")
    return column


def _activation(kind: str, x: Any) -> Variable:
    return function(kind + " dim={first}", [x], as_variable(x).dim)


def tanh(x: Any) -> Variable:
    return _activation("Tanh", x)


def sigmoid(x: Any) -> Variable:
    return _activation("Sigmoid", x)


def relu(x: Any) -> Variable:
    return _activation("RectifiedLinear", x)


def softmax(x: Any) -> Variable:
    return _activation("Softmax", x)


def log_softmax(x: Any) -> Variable:
    return _activation("LogSoftmax", x)


def dropout(x: Any, proportion: float) -> Variable:
    """In a session for training, zeroes values and scales up the rest."""
    if not 0 <= proportion < 1:
        raise SequenceError(f"dropout is {proportion}, but must be at least 0 and less than 1")
    x = as_variable(x)
    return row_wise(Op.DROPOUT, [x], x.dim, proportion) if proportion else x


def cross_entropy(logits: Any, ids: Any, smoothing: float = 0.0) -> Variable:
    """The loss of each row, with `smoothing` of the target spread over all ids."""
    config = f"CrossEntropy vocab-size={{first}} smoothing={smoothing}"
    return function(config, [logits, _column(ids, "ids")], 1)


def attention(query: Any, keys: Any, values: Any = None) -> tuple[Variable, Variable]:
    """(context, weights) from the products of the query with a sequence of keys.

    The values are the keys by default. The weights are zero beyond a sample's own length.
    """
    query, keys = as_variable(query), as_variable(keys, True)
    values = keys if values is None else as_variable(values, True)
    if query.dim != keys.dim:
        raise SequenceError(f"the query {query} and the keys {keys} differ in dim")
    operands = [as_memory(keys), query, padding_offsets(keys, values)]
    weights = function(f"MemoryWeights dim={keys.dim} length={{last}}", operands, OPEN)
    config = f"MemoryContext dim={values.dim} length={{last}}"
    return function(config, [as_memory(values), weights], values.dim), weights
