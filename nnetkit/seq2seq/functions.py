"""The layers that have no weights."""

from __future__ import annotations

from typing import Any

from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.nodes import OPEN, Function
from nnetkit.seq2seq.sequences import as_memory, padding_mask
from nnetkit.seq2seq.variables import Variable, as_variable, row_wise


def id_column(x: Any) -> Variable:
    column = as_variable(x)
    if column.dim != 1:
        raise SequenceError(f"ids must be one column, but {column} was given")
    return column


def _activation(kind: str, x: Any) -> Variable:
    return row_wise(Function(kind + " dim={first}"), [x], as_variable(x).dim)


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
    config = f"GeneralDropout dim={{first}} dropout-proportion={proportion}"
    return row_wise(Function(config, is_random=True), [x], x.dim) if proportion else x


def cross_entropy(logits: Any, ids: Any, smoothing: float = 0.0) -> Variable:
    """The loss of each row, with `smoothing` of the target spread over all ids."""
    logits = as_variable(logits)
    loss = Function(f"CrossEntropy vocab-size={{first}} smoothing={smoothing}")
    return row_wise(loss, [logits, id_column(ids)], 1, vocabulary_size=logits.dim)


def attention(query: Any, keys: Any, values: Any = None) -> tuple[Variable, Variable]:
    """(context, weights) from the products of the query with a sequence of keys.

    The values are the keys by default. The weights are zero beyond a sample's own length.
    """
    query, keys = as_variable(query), as_variable(keys, True)
    values = keys if values is None else as_variable(values, True)
    if query.dim != keys.dim:
        raise SequenceError(f"the query {query} and the keys {keys} differ in dim")
    softmax_of_products = Function(f"MemoryWeights dim={keys.dim} length={{last}}")
    weighted_sum = Function(f"MemoryContext dim={values.dim} length={{last}}")
    mask = padding_mask(keys, values)
    weights = row_wise(softmax_of_products, [as_memory(keys), query, mask], OPEN)
    return row_wise(weighted_sum, [as_memory(values), weights], values.dim), weights
