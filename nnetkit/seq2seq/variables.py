"""Variables: the nodes of a model as its author handles them, with operators."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnetkit.seq2seq.errors import SequenceError
from nnetkit.seq2seq.graph.nodes import (
    APPEND,
    NO_OP,
    OPEN,
    SUM,
    Descriptor,
    DimRange,
    Function,
    Level,
    Placeholder,
    SeqNode,
)
from nnetkit.seq2seq.run.session import Session


class Variable(SeqNode):
    """Rows of `dim` columns. It has `+`, `-`, `*` and slices of columns, as in `x[:, 2:5]`."""

    __array_ufunc__ = None  # so that `array + variable` is ours

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """The rows of a variable that is made from concrete values alone."""
        (result,) = Session([self]).forward({})
        return np.asarray(np.concatenate(result) if isinstance(result, list) else result, dtype)

    def __add__(self, other: Any) -> Variable:
        terms = [_named(self), _named(self._of_same_dim("+", other))]
        return row_wise(SUM, terms, self.dim)

    def __sub__(self, other: Any) -> Variable:
        return self + self._of_same_dim("-", other) * -1

    def __rsub__(self, other: Any) -> Variable:
        return self * -1 + other

    def __mul__(self, other: Any) -> Variable:
        if isinstance(other, int | float | np.number):
            return row_wise(Descriptor(f"Scale({float(other)}, {{}})"), [_named(self)], self.dim)
        product = Function("ElementwiseProduct input-dim={total} output-dim={first}")
        return row_wise(product, [self, self._of_same_dim("*", other)], self.dim)

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, key: tuple[slice, slice]) -> Variable:
        start = stop = step = 0
        if isinstance(key, tuple) and list(map(type, key)) == [slice, slice]:
            start, stop, step = key[1].indices(self.dim)
        if step != 1 or start >= stop or key[0] != slice(None):
            raise SequenceError(
                f"{self} can only be cut to a range of its columns, as in x[:, 2:5]"
            )
        if isinstance(self.origin, DimRange):  # one dim-range-node cannot read another
            return row_wise(DimRange(self.origin.offset + start), self.inputs, stop - start)
        return row_wise(DimRange(start), [_named(self)], stop - start)

    def _of_same_dim(self, sign: str, other: Any) -> Variable:
        variable = as_variable(other)
        if variable.dim != self.dim:
            raise SequenceError(f"{self} {sign} {variable}: their dims differ")
        return variable


def _named(x: Variable) -> Variable:
    """Sum, Scale and a dim-range-node take the name of a node, and a descriptor has none."""
    if isinstance(x.origin, Descriptor):
        return row_wise(NO_OP, [x], x.dim)
    return x


def data(name: str, dim: int = 1, sequence: bool = False, dtype: DTypeLike = "float32") -> Variable:
    """An input of the model, which `Session.forward` is fed."""
    if dim < 1:
        raise SequenceError(f"the dim of '{name}' is {dim}, but must be positive")
    level = Level.SEQUENCE if sequence else Level.SAMPLE
    return Variable(Placeholder(name), (), dim, level, dtype=np.dtype(dtype))


def as_variable(given: Any, sequence: bool = False) -> Variable:
    """Concrete values become constants."""
    if not isinstance(given, Variable):
        return Variable.constant(given, sequence)
    if sequence and given.level is not Level.SEQUENCE:
        raise SequenceError(f"expected a sequence, but {given} has {given.level.value}")
    return given


def row_wise(
    origin: object, operands: Sequence[Any], dim: int, vocabulary_size: int = 0
) -> Variable:
    """In a step, a variable with one row for each sample has that row at every step."""
    inputs = tuple(map(as_variable, operands))
    levels = {each.level for each in inputs}
    if Level.SEQUENCE in levels and len(levels) > 1:
        raise SequenceError(
            f"cannot combine {', '.join(map(repr, inputs))} row by row; a step reads a sequence "
            "through step_input or attention"
        )
    blocks = {each.block for each in inputs} - {None}
    if len(blocks) > 1:
        raise SequenceError("cannot combine the step variables of two decoders")
    level, block = (Level.STEP, blocks.pop()) if blocks else (inputs[0].level, None)
    return Variable(origin, inputs, dim, level, block, vocabulary_size=vocabulary_size)


def concat(parts: Any) -> Variable:
    """Variables side by side. A single one is returned as it is."""
    inputs = [as_variable(each) for each in (parts if isinstance(parts, list | tuple) else [parts])]
    if not inputs:
        raise SequenceError("there is nothing to concatenate")
    if len(inputs) == 1:
        return inputs[0]
    dims = [each.dim for each in inputs]
    return row_wise(APPEND, inputs, OPEN if OPEN in dims else sum(dims))
