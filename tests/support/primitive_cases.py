"""Seeded random uses of every primitive, through views of every kind."""

import numpy as np

from nnetkit.backends.reference import ReferenceBackend
from nnetkit.base.devices import put, to_host
from nnetkit.plan import primitives as prim
from nnetkit.plan.builder import Builder
from nnetkit.plan.primitives import Op
from nnetkit.plan.views import View
from tests.support.plans import plan_of

# Around the edges of vectors, tiles and panels.
HEIGHTS = [0, 1, 2, 3, 4, 5, 6, 7, 11, 12, 13, 18, 25, 50]
WIDTHS = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 40, 48, 63, 64, 65, 100, 128, 150]

SMALL_CACHE = 8192  # floats; makes modest products take every path of the blocking


class Case:
    """A plan under construction, with the first contents of its buffers."""

    def __init__(self, seed=0):
        self.random = np.random.default_rng(seed)
        self.tensors = {}
        self.builder = Builder(self.tensor_of)
        self.contents = {}
        self.emit = self.builder.emit

    def tensor_of(self, owner, name):
        return self.tensors[owner, name]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def maybe(self, make):
        return make() if self.flip() else None

    def flip(self):
        return bool(self.random.integers(2))

    def alpha(self):
        return self.pick([1.0, 1.0, -0.5, 3.0])

    def given(self, values):
        values = np.atleast_2d(np.asarray(values, np.float32))
        view = self.builder.temporary(*values.shape)
        self.contents[view] = values
        return view

    def parameter(self, values, owner="layer"):
        name = str(len(self.tensors))
        self.tensors[owner, name] = np.asarray(values, np.float32)
        self.builder.owner = owner
        return self.builder.parameter(name)

    def normal(self, *shape):
        return self.random.standard_normal(shape, np.float32)

    def view(self, height, cols, *, out=False, make=None, shape=lambda x: x):
        """Random values amid others, with a random row step and blocks."""
        blocks = self.pick([1, 1, *(n for n in (2, 3, 5) if height and height % n == 0)])
        hop = (cols if out else self.pick([cols, cols // 2])) + self.pick([0, 0, 3])
        step, row, col = (self.pick(each) for each in ([1, 1, 2, 3], [0, 2], [0, 0, 5]))
        view = View(0, row, height // blocks, col, cols, step, blocks, hop * (blocks > 1))
        values = self.normal(max(view.row_end, 0) + self.flip(), view.col_end + self.flip())
        return view._replace(buffer=(make or self.given)(shape(values)).buffer)

    def out(self, height, cols):
        return self.view(height, cols, out=True)

    def index(self, length, bound):
        return self.random.integers(-1, bound, length).astype(self.pick([np.int32, np.int64]))

    def rows(self, height, cols):
        if self.random.integers(3):
            return prim.Rows(self.view(height, cols))
        count = self.pick(HEIGHTS)
        return prim.Rows(self.view(count, cols), self.index(height, count))

    def load(self, backend):
        executable = backend.load(plan_of(self.builder))
        self.fill(executable)
        return executable

    def fill(self, executable):
        for view, values in self.contents.items():
            put(executable.array(view), values)

    def results(self, backend):
        """Every temporary after a run, so that a write outside a view shows too."""
        executable = self.load(backend)
        executable.run(0)
        return {view.buffer: to_host(executable.array(view)) for view in self.contents}

    def assert_matches_reference(self, backend):
        self.assert_near_reference(self.results(backend))

    def assert_near_reference(self, results, tolerance=2e-5):
        expected = self.results(ReferenceBackend(self.tensor_of, np.float64))
        writers = {each.out.buffer: each for each in self.builder.sections[0].primitives}
        for number, got in results.items():
            wanted = expected[number]
            close = np.abs(got - wanted) <= tolerance * (np.abs(wanted) + _typical(wanted))
            assert close.all(), (writers.get(number), got[~close][:5], wanted[~close][:5])


def _typical(values):
    return max(1, np.sqrt(np.mean(values**2))) if values.size else 1


def product(case, height=None, width=None, depths=None):
    height = case.pick(HEIGHTS) if height is None else height
    width = width or case.pick(WIDTHS)
    depths = depths or [case.pick([0, *WIDTHS]) for _ in range(case.pick([0, 1, 1, 2, 3, 9]))]
    segments, depth = [], 0
    for cols in depths:
        depth += case.pick([0, 0, 2])
        segments.append(prim.ProductSegment(case.rows(height, cols), depth))
        depth += cols
    transposed = case.flip()
    weights = case.view(
        *((depth, width) if transposed else (width, depth)),
        make=case.pick([case.parameter, case.given]),
        shape=lambda values: values / np.sqrt(depth + 1),
    )
    _emit_product(case, case.out(height, width), segments, weights, transposed)


def splice(case, height=None, width=None, depth=None, frames=None):
    """Frames that are rows of one matrix, a lag apart, which the CPU computes in pairs."""
    height, width = height or case.pick([48, 49, 61, 90]), width or case.pick(WIDTHS[9:])
    depth, frames = depth or case.pick(WIDTHS[13:]), frames or case.pick([2, 2, 3, 3, 4])
    lag, blocks = case.pick([1, 1, 2, 3, 7]), case.pick([1, 1, 1, 3])
    if case.flip():  # as at clamped edges, with some rows of zeros
        source = case.view(height, depth)
        picks = np.clip(np.arange(height + frames * lag) - lag, 0, height - 1)
        picks[case.random.integers(0, picks.size, 3)] = -1
        rows = [prim.Rows(source, picks[frame * lag :][:height]) for frame in range(frames)]
    else:
        count, step = -(-height // blocks), case.pick([1, 1, 2])
        source = case.given(case.normal(step * (count + frames * lag), depth + 8 * blocks))
        source, height = source.windows(depth, blocks, 8), count * blocks
        rows = [
            prim.Rows(source.row_range(frame * lag * step, count, step)) for frame in range(frames)
        ]
    cols = (depth + case.pick([0, 2])) * case.random.permutation(frames)
    shape, transposed = (width, int(cols.max()) + depth), case.flip()
    values = case.normal(*shape) / np.sqrt(shape[1])
    weights = case.pick([case.parameter, case.given])(values.T if transposed else values)
    segments = [prim.ProductSegment(each, int(col)) for each, col in zip(rows, cols)]
    _emit_product(case, case.out(height, width), segments, weights, transposed, [1])
    if frames < 4 and case.flip():
        primitives = case.builder.sections[0].primitives
        primitives[-1] = primitives[-1]._replace(pairs=_fixed_pairs(case, height, lag))


def _fixed_pairs(case, height, lag):
    """Rows a lag apart, where some stand alone in either place."""
    pairs = []
    for first in (row for row in range(height) if row // lag % 2 == 0):
        second = first + lag if first + lag < height else -1
        apart = second >= 0 and case.random.random() < 0.3
        pairs += [(first, -1), (-1, second)] if apart else [(first, second)]
    return np.array(pairs)


def _emit_product(case, out, segments, weights, transposed, directions=(1, -1)):
    bias, scale, offset = (case.maybe(lambda: case.view(1, out.cols)) for _ in range(3))
    bypass = case.maybe(lambda: case.pick([prim.Rows(out), case.rows(out.height, out.cols)]))
    epilogue = (case.alpha(), case.flip(), bias, case.flip(), scale, offset, bypass, case.alpha())
    order = tuple(segments[:: case.pick(directions)])
    case.emit(prim.Product(out, order, weights, transposed, *epilogue))


def _exact_product(case, height, width, depths):
    """Integers times powers of two, with ranges that make the codes those integers."""
    segments, weights = [], []
    units = 2.0 ** case.random.integers(-9, -5, (height, 1))
    lows = case.random.integers(-255, 1, (height, 1))
    for cols in depths:
        codes = case.random.integers(0, 256, (height, cols))
        weights.append(case.random.integers(-63, 64, (width, cols)))
        if not segments:
            codes[:, :2], weights[0][:, :3] = (0, 255), (0, 127, 0)
        order = case.random.permutation(height)
        values = (codes + lows) * units
        rows = case.pick([(values, None), (values[np.argsort(order)], order)])
        segments.append(
            prim.ProductSegment(
                prim.Rows(case.given(rows[0]), rows[1]), sum(depths[: len(segments)])
            )
        )
    matrix = np.hstack(weights) * 2.0 ** case.random.integers(-11, -8, (width, 1))
    _emit_product(case, case.out(height, width), segments, case.parameter(matrix), False)


def outer(case, height=None, a_cols=None, b_cols=None):
    height = height or case.pick(HEIGHTS)
    a, b = (case.view(height, cols or case.pick(WIDTHS)) for cols in (a_cols, b_cols))
    case.emit(prim.Outer(case.out(a.cols, b.cols), a, b, case.alpha()))


def elementwise(case):
    for op in Op:
        height, cols = case.pick(HEIGHTS), case.pick(WIDTHS)
        positive = op in (Op.SQRT, Op.LOG, Op.POW, Op.DIV)
        shape = (lambda x: np.abs(x) + 0.1) if positive else np.round if op == Op.EQUAL else np.copy
        out = case.view(height, cols, out=True, shape=shape)
        operands = []
        for position in range(op.arity):
            numbers = [2.0, 0.5, 1.0, 1.3] + [-0.5, -1.0, 0.0] * (position and op != Op.DIV)
            view = case.view(
                case.pick([1, height, height]), case.pick([1, cols, cols]), shape=shape
            )
            operands.append(case.pick([view, view, out, case.pick(numbers)]))
        case.emit(prim.Map(out, op, tuple(operands), case.alpha(), case.flip()))


def reduce(case):
    height, cols, axis = case.pick(HEIGHTS), case.pick([*WIDTHS, 0, 700]), case.pick([0, 1])
    out = case.out(*((height, 1) if axis else (1, cols)))
    a, b = case.view(height, cols), case.maybe(lambda: case.view(height, cols))
    case.emit(prim.Reduce(out, axis, a, b, case.alpha(), case.flip()))


def _listed_and_picked(case, axis):
    listed = [case.pick(HEIGHTS), case.pick(WIDTHS)]
    picked = listed.copy()
    picked[axis] = case.pick(WIDTHS)
    return listed, picked


def gather(case):
    axis = case.pick([0, 1])
    listed, picked = _listed_and_picked(case, axis)
    index = case.index(listed[axis], picked[axis])
    out, source = case.out(*listed), case.view(*picked)
    case.emit(prim.Gather(out, axis, source, index, case.alpha(), case.flip()))


def scatter(case):
    axis, accumulate = case.pick([0, 1]), case.flip()
    listed, picked = _listed_and_picked(case, axis)
    index = case.index(listed[axis], picked[axis])
    if not accumulate:
        index = case.random.permutation(np.arange(-listed[axis], picked[axis]).clip(-1))
    out, source = case.out(*picked), case.view(*listed)
    case.emit(prim.Scatter(out, axis, source, index[: listed[axis]], case.alpha(), accumulate))


def sum_ranges(case):
    height, count, cols = case.pick(HEIGHTS), case.pick(HEIGHTS), case.pick(WIDTHS)
    ranges = np.sort(case.random.integers(0, count + 1, (height, 2)))
    ranges[::4] = -1
    out, source = case.out(height, cols), case.view(count, cols)
    case.emit(prim.SumRanges(out, source, ranges, case.alpha(), case.flip()))


def lookup(case):
    height, count, cols = case.pick(HEIGHTS), case.pick(HEIGHTS), case.pick(WIDTHS)
    ids = case.view(height, 1, shape=lambda x: np.round(4 * x) + count // 2)
    case.emit(prim.Lookup(case.out(height, cols), case.view(count, cols), ids))
    case.emit(prim.Lookup(case.out(count, cols), case.view(height, cols), ids, True))


def attend(case):
    height, dim, places = case.pick(HEIGHTS), case.pick(WIDTHS), case.pick([1, 2, 5, 17])
    ids = case.maybe(lambda: case.view(height, 1, shape=lambda x: np.round(2 * x) + 1))
    memory = case.view(4 if ids else height, places * dim)
    case.emit(prim.Attend(case.out(height, places), memory, case.view(height, dim), False, ids))
    case.emit(prim.Attend(case.out(height, dim), memory, case.view(height, places), True, ids))


def softmax(case):
    shape = case.pick(HEIGHTS), case.pick(WIDTHS)
    out = case.out(*shape)
    source = case.pick([out, case.view(*shape, shape=lambda x: 5 * x - 200)])
    case.emit(prim.Softmax(out, source, case.flip()))


def lstm(case):
    height, cells = case.pick(HEIGHTS), case.pick(WIDTHS)
    source = case.view(height, 5 * cells + case.pick([0, 3]))
    peepholes = case.view(3, cells, make=case.parameter)
    case.emit(prim.LstmCell(case.out(height, 2 * cells), source, peepholes))
    sums = [case.pick([None, case.out(rows, cells)]) for rows in (3, 5, 5)]
    out, deriv = case.out(height, source.cols), case.view(height, 2 * cells)
    repair = case.pick([None, case.view(5, cells, make=case.parameter)])
    case.emit(prim.LstmCellBackward(out, source, peepholes, deriv, *sums, repair))


def compression(case):
    height, cols, kind = case.pick(HEIGHTS), case.pick(WIDTHS), case.pick([1, 2, 3, 4])
    limit = case.pick([0.0, 1.0, 2.0])
    # Sixteenths, so that float32 and float64 round to the same codes.
    source = case.view(height, cols, shape=lambda x: np.round(16 * x) / 16)
    packed = case.builder.temporary(height, prim.compressed_cols(cols, kind))
    case.emit(prim.Compress(packed, source, kind, limit))
    case.emit(prim.Expand(case.out(height, cols), packed, kind, limit))


# Each maker, and how many uses of it make a test.
MAKERS = {
    product: 200,
    splice: 40,
    outer: 40,
    elementwise: 15,
    reduce: 60,
    gather: 40,
    scatter: 40,
    sum_ranges: 30,
    lookup: 20,
    attend: 25,
    softmax: 30,
    lstm: 25,
    compression: 50,
}


def many_uses(make):
    case = Case(1)
    for _ in range(MAKERS[make]):
        make(case)
    return case


def large_products():
    case = Case(2)
    for _ in range(2):
        product(case, 1100, 70, [40, 33])
        product(case, 200, 300, [24])
        product(case, 14, 83, [1500, 1, 1100])
        outer(case, 530, 110, 75)
        outer(case, 20, 7, 1100)
        outer(case, 20, 700, 9)
    for frames in (2, 3):
        splice(case, 1100, 40, 50, frames)
        splice(case, 50, 330, 130, frames)
        splice(case, 60, 150, 700, frames)
        splice(case, 50, 64, 259, frames)
    return case


def exact_in_eight_bits():
    """Products that bfloat16 and int8 can do without loss."""
    case = Case(3)
    for _ in range(60):
        depths = [2 + case.pick(WIDTHS), *(case.pick(WIDTHS) for _ in range(case.pick([0, 1, 3])))]
        _exact_product(case, case.pick(HEIGHTS), case.pick(WIDTHS), depths)
    _exact_product(case, 320, 150, [90, 41])
    _exact_product(case, 14, 83, [1500, 1, 1100])
    return case
