"""Variables: the values of a model, described before there is any data."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nnetkit.base.arrays import IntArray
from nnetkit.seq2seq.errors import SequenceError, VariableTypeError

OPEN = 0  # the `dim` of a variable whose width follows from the lengths in a batch
IDS, SCORES = 0, 1


class Level(Enum):
    SAMPLE = "one row for each sample"
    SEQUENCE = "a sequence of rows for each sample"
    STEP = "one row for each sample at each step of a decoder"


class Op(Enum):
    """How a variable is made. The comments say what its `detail` holds."""

    DATA = auto()  # its name
    CONSTANT = auto()  # a Value
    LAYER = auto()  # a Layer
    FUNCTION = auto()  # a function from the widths of the inputs to a component's config
    DROPOUT = auto()  # the proportion
    SLICE = auto()  # the first column
    SCALE = auto()  # the factor
    SUM = auto()
    CONCAT = auto()
    ROWS = auto()  # a function from the last input's lengths to a RowMap
    MEASURE = auto()  # a function from the inputs' Values to a matrix, with no gradient
    SUBNETWORK = auto()  # a Subnetwork
    STEP_INPUT = auto()  # the sequence
    STATE = auto()
    SELECTED = auto()  # IDS or SCORES, of the rays that a beam has chosen
    LOOP = auto()  # (the Loop, the variable of its steps)
    SEARCH = auto()  # (the Search, IDS or SCORES)


ROW_WISE = frozenset({Op.LAYER, Op.FUNCTION, Op.DROPOUT, Op.SLICE, Op.SCALE, Op.SUM, Op.CONCAT})


class Value(NamedTuple):
    """A variable's rows in one batch. Those of sequences follow one another, with no padding."""

    rows: NDArray[Any]
    lengths: IntArray | None = None

    @property
    def samples(self) -> int:
        return len(self.rows if self.lengths is None else self.lengths)


@dataclass(eq=False, repr=False)
class Variable:
    """Rows of `dim` columns. It has `+`, `-`, `*` and slices of columns, as in `x[:, 2:5]`."""

    op: Op
    inputs: tuple[Variable, ...]
    dim: int
    level: Level
    detail: Any = None
    block: object = None  # the decoder, for a variable of its steps
    dtype: np.dtype[Any] = np.dtype(np.float32)

    __array_ufunc__ = None  # so that `array + variable` is ours

    def __repr__(self) -> str:
        name = f"'{self.detail}'" if self.op is Op.DATA else self.op.name.lower()
        return f"<{self.level.name.lower()} variable {name} of dim {self.dim or 'open'}>"

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        """The rows of a variable that is made from concrete values alone."""
        from nnetkit.seq2seq.run.session import Session

        (result,) = Session([self]).forward({})
        return np.asarray(np.concatenate(result) if isinstance(result, list) else result, dtype)

    def __add__(self, other: Any) -> Variable:
        return row_wise(Op.SUM, _same_dims("+", self, other), self.dim)

    def __sub__(self, other: Any) -> Variable:
        return self + as_variable(other) * -1

    def __rsub__(self, other: Any) -> Variable:
        return self * -1 + other

    def __mul__(self, other: Any) -> Variable:
        if isinstance(other, int | float | np.number):
            return row_wise(Op.SCALE, [self], self.dim, float(other))
        config = "ElementwiseProduct input-dim={total} output-dim={first}"
        return function(config, _same_dims("*", self, other), self.dim)

    __radd__, __rmul__ = __add__, __mul__

    def __getitem__(self, key: tuple[slice, slice]) -> Variable:
        if isinstance(key, tuple) and list(map(type, key)) == [slice, slice]:
            start, stop, step = key[1].indices(self.dim)
            if key[0] == slice(None) and step == 1 and start < stop:
                return row_wise(Op.SLICE, [self], stop - start, start)
        raise SequenceError(f"{self} can only be cut to a range of its columns, as in x[:, 2:5]")


def data(name: str, dim: int = 1, sequence: bool = False, dtype: DTypeLike = "float32") -> Variable:
    """An input of the model, which `Session.forward` is fed."""
    if dim < 1:
        raise SequenceError(f"the dim of '{name}' is {dim}, but must be positive")
    level = Level.SEQUENCE if sequence else Level.SAMPLE
    return Variable(Op.DATA, (), dim, level, name, dtype=np.dtype(dtype))


def to_value(given: Any, sequence: bool, dim: int | None = None) -> Value:
    """From a matrix, or from a list of them. A vector is a column."""

    def matrix(part: Any) -> NDArray[Any]:
        array = np.asarray(part)
        if array.dtype.kind not in "fiub" or array.ndim not in (1, 2):
            raise ValueError
        if not len(array) and dim:
            return np.zeros((0, dim), np.int8)
        return array[:, None] if array.ndim == 1 else array

    try:
        parts = [matrix(part) for part in given] if sequence else [matrix(given)]
        rows = np.concatenate(parts)
    except (ValueError, TypeError):
        wanted = "a list of matrices of one width" if sequence else "a matrix of numbers"
        raise VariableTypeError(f"expected {wanted}, but got {type(given).__name__}") from None
    if dim is not None and rows.shape[1] != dim:
        raise SequenceError(f"expected {dim} columns, but got {rows.shape[1]}")
    return Value(rows, np.array([len(part) for part in parts]) if sequence else None)


def as_variable(given: Any, sequence: bool = False) -> Variable:
    """Concrete values become constants."""
    if not isinstance(given, Variable):
        value, level = to_value(given, sequence), Level.SEQUENCE if sequence else Level.SAMPLE
        return Variable(Op.CONSTANT, (), value.rows.shape[1], level, value, None, value.rows.dtype)
    if sequence and given.level is not Level.SEQUENCE:
        raise SequenceError(f"expected a sequence, but {given} has {given.level.value}")
    return given


def _same_dims(sign: str, a: Variable, b: Any) -> list[Variable]:
    b = as_variable(b)
    if a.dim != b.dim:
        raise SequenceError(f"{a} {sign} {b}: their dims differ")
    return [a, b]


def row_wise(op: Op, operands: Sequence[Any], dim: int, detail: Any = None) -> Variable:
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
    if any(each.op is Op.SELECTED for each in inputs):
        raise SequenceError("the results of select() can only be given to update_array")
    level = Level.STEP if blocks else inputs[0].level
    return Variable(op, inputs, dim, level, detail, next(iter(blocks), None))


def function(config: str, operands: Sequence[Any], dim: int) -> Variable:
    """A component without parameters. Its config may use the operands' widths."""

    def filled(widths: list[int]) -> str:
        return config.format(first=widths[0], last=widths[-1], total=sum(widths))

    return row_wise(Op.FUNCTION, operands, dim, filled)


def concat(parts: Any) -> Variable:
    """Variables side by side. A single one is returned as it is."""
    inputs = [as_variable(each) for each in (parts if isinstance(parts, list | tuple) else [parts])]
    if not inputs:
        raise SequenceError("there is nothing to concatenate")
    if len(inputs) == 1:
        return inputs[0]
    dims = [each.dim for each in inputs]
    return row_wise(Op.CONCAT, inputs, OPEN if OPEN in dims else sum(dims))


def in_order(
    roots: Iterable[Variable], expand: Callable[[Variable], bool] = lambda variable: True
) -> list[Variable]:
    """The roots and what they are made from, each after its inputs."""
    done: dict[Variable, None] = {}
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        variable, ready = pending.pop()
        if ready or not expand(variable):
            done.setdefault(variable)
        elif variable not in done:
            pending += [(variable, True), *((each, False) for each in reversed(variable.inputs))]
    return list(done)
