"""The operations that every back end runs.

Shapes are those that views present (`height` x `cols`). With `accumulate` the result is added to
`out`; without it `out` is never read, so it may hold anything. `out` overlaps no operand unless
the primitive says that it may.
"""

# No postponed annotations here: NamedTuple would compile each of them at every start.
from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

from nnetkit.base.arrays import IntArray
from nnetkit.plan.views import View

Operand = View | float


class Rows(NamedTuple):
    """A view, or with `index` the rows of it that the index picks, where -1 is a row of zeros."""

    view: View
    index: IntArray | None = None  # type: ignore[assignment]


class ProductSegment(NamedTuple):
    """Columns of a product's left operand, which meet the weights from `weight_col` on."""

    rows: Rows
    weight_col: int


class Product(NamedTuple):
    """out = alpha * sum(segment @ W[:, its columns].T), and then the epilogue.

    W is `weights`, or its transpose with `transposed`. The epilogue runs in the order of the
    fields: add the old `out`, add the bias, rectify, scale, offset, add the scaled bypass.
    Bias, scale and offset are single rows. The bypass may be `out` itself.

    `pairs` changes only the rounding, and a back end may ignore it. It lists rows of `out` as
    (first, second), with -1 for none, for a product whose two or three segments are frames of a
    splice. See lowering/pairs.py.
    """

    out: View
    segments: tuple[ProductSegment, ...]
    weights: View
    transposed: bool = False
    alpha: float = 1.0
    accumulate: bool = False
    bias: View | None = None
    relu: bool = False
    scale: View | None = None
    offset: View | None = None
    bypass: Rows | None = None
    bypass_scale: float = 1.0
    pairs: IntArray | None = None


class Outer(NamedTuple):
    """out += alpha * a.T @ b: the gradient of a weight matrix."""

    out: View
    a: View
    b: View
    alpha: float = 1.0


class Op(IntEnum):
    """Element-wise functions of the operands a, b and c."""

    COPY = 0  # a
    ABS = 1
    SQRT = 2
    EXP = 3
    LOG = 4
    SIGMOID = 5
    TANH = 6
    ADD = 7  # a + b
    SUB = 8
    MUL = 9
    DIV = 10
    MAX = 11
    MIN = 12
    POW = 13  # a ** b, for a >= 0
    GREATER = 14  # 1 where a > b, else 0
    EQUAL = 15
    SIGMOID_SLOPE = 16  # a * (1 - a) * b
    TANH_SLOPE = 17  # (1 - a * a) * b
    MUL_ADD = 18  # a * b + c
    WHERE = 19  # b where a > 0, else c

    @property
    def arity(self) -> int:
        return 1 + (self >= Op.ADD) + (self >= Op.MUL_ADD)


class Map(NamedTuple):
    """out = alpha * op(operands).

    An operand is a number, or a view of out's shape, or one of a single row or column or both,
    which is broadcast. It may be `out` itself.
    """

    out: View
    op: Op
    operands: tuple[Operand, ...]
    alpha: float = 1.0
    accumulate: bool = False


class Reduce(NamedTuple):
    """out = alpha * sum(a), or of a * b, where b has a's shape.

    With axis 0 the rows are summed into one row; with axis 1 each row is summed into one column.
    """

    out: View
    axis: int
    a: View
    b: View | None = None
    alpha: float = 1.0
    accumulate: bool = False


class Gather(NamedTuple):
    """Row (axis 0) or column (axis 1) i of out = alpha * that of `source` at index[i].

    An index of -1 stands for zeros.
    """

    out: View
    axis: int
    source: View
    index: IntArray  # type: ignore[assignment]
    alpha: float = 1.0
    accumulate: bool = False


class Scatter(NamedTuple):
    """Row or column index[i] of out = alpha * row or column i of `source`; the rest is kept.

    An index of -1 is skipped. Indexes may repeat only with `accumulate`.
    """

    out: View
    axis: int
    source: View
    index: IntArray  # type: ignore[assignment]
    alpha: float = 1.0
    accumulate: bool = False


class SumRanges(NamedTuple):
    """Row i of out = alpha * the sum of source rows ranges[i, 0] up to ranges[i, 1].

    A range with equal ends, such as (-1, -1), is empty.
    """

    out: View
    source: View
    ranges: IntArray
    alpha: float = 1.0
    accumulate: bool = False


class Softmax(NamedTuple):
    """The softmax of each row, or its log. `source` may be `out` itself."""

    out: View
    source: View
    log: bool = False


class LstmCell(NamedTuple):
    """Kaldi's LSTM nonlinearity over C cells.

    `source` is (i, f, c, o, previous cell), C columns each, and optionally three columns of
    dropout scales for i, f and o. `peepholes` is 3 x C. `out` is (cell, output).
    """

    out: View
    source: View
    peepholes: View


class LstmCellBackward(NamedTuple):
    """The derivative of LstmCell: `out` has the shape of `source`, with zero for dropout scales.

    The optional views are added to: the peepholes' gradient (3 x C), and the sums of the values
    and slopes of the five nonlinearities (5 x C each: i, f, tanh of c, o, tanh of the cell).
    `repair` (5 x C) is read: each nonlinearity's input gains a derivative of that strength, which
    pulls its value towards the middle of its range.
    """

    out: View
    source: View
    peepholes: View
    out_deriv: View
    peephole_gradient: View | None = None
    value_sum: View | None = None
    slope_sum: View | None = None
    repair: View | None = None


class Compress(NamedTuple):
    """Store `source` as integers, packed into the bytes of each row of `out`.

    `kind` is Kaldi's: 1 int8, 2 uint8, 3 int16, 4 uint16. Values are clamped to [-limit, limit],
    or [0, limit] if unsigned. A limit of 0 keeps only whether each value is positive.
    `out` has `compressed_cols` columns.
    """

    out: View
    source: View
    kind: int
    limit: float


class Expand(NamedTuple):
    """The inverse of Compress."""

    out: View
    source: View
    kind: int
    limit: float


class Lookup(NamedTuple):
    """Row i of out = row ids[i] of `source`, where `ids` is one column, known only at run time.

    With `scatter` the reverse: row i of `source` is added to row ids[i] of out, and ids may repeat.
    A fraction is cut off an id. One that names no row stands for zeros, or is skipped.
    """

    out: View
    source: View
    ids: View
    scatter: bool = False


class Attend(NamedTuple):
    """Each row of `source` is a memory: vectors side by side. Row i of out is the product of row i
    of `query` with each vector of memory i, or with `mix` their sum, weighted by that row.

    With `ids`, a column as in Lookup, row i uses memory ids[i], so that rows can share one.
    """

    out: View
    source: View
    query: View
    mix: bool = False
    ids: View | None = None


Primitive = (
    Product
    | Outer
    | Map
    | Reduce
    | Gather
    | Scatter
    | SumRanges
    | Softmax
    | LstmCell
    | LstmCellBackward
    | Compress
    | Expand
    | Lookup
    | Attend
)


def compressed_cols(cols: int, kind: int) -> int:
    """How many four-byte columns hold a row of `cols` compressed values."""
    return -(-cols * (1 if kind <= 2 else 2) // 4)


def written_views(primitive: Primitive) -> list[View]:
    if type(primitive) is LstmCellBackward:
        return [primitive.out, *filter(None, primitive[4:7])]
    return [primitive.out]


def read_views(primitive: Primitive) -> list[View]:
    """Every view that the primitive reads, apart from old values that it adds to or keeps."""
    if type(primitive) is Map:
        return [each for each in primitive.operands if type(each) is View]
    views = [field for field in primitive[1:] if type(field) is View]
    if type(primitive) is Product:
        views += [segment.rows.view for segment in primitive.segments]
        if primitive.bypass:
            views.append(primitive.bypass.view)
    if type(primitive) is LstmCellBackward:
        return [*views[:3], *filter(None, [primitive.repair])]
    return views


def overwrites(primitive: Primitive) -> bool:
    """Whether all of `out` is written, with no regard to its old values."""
    if type(primitive) is Lookup:
        return not primitive.scatter
    return not (type(primitive) in (Outer, Scatter) or getattr(primitive, "accumulate", False))


def with_views(value: Any, moved: Mapping[View, View]) -> Any:
    """A primitive, or any field of one, with each moved view in its new place."""
    if type(value) is View:
        return moved.get(value, value)
    if not isinstance(value, tuple):
        return value
    fields = [with_views(field, moved) for field in value]
    return tuple(fields) if type(value) is tuple else type(value)(*fields)
