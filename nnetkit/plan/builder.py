"""The builder against which components state their arithmetic, once for all back ends."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from nnetkit.base.arrays import FloatArray
from nnetkit.plan.plan import Noise, Section
from nnetkit.plan.primitives import (
    Map,
    Op,
    Operand,
    Outer,
    Primitive,
    Product,
    ProductSegment,
    Reduce,
    Rows,
)
from nnetkit.plan.views import Buffer, Role, Sampler, View


class Builder:
    """Collects primitives. `tensor_of(owner, name)` gives the model's arrays, for their shapes.

    A plan holds no value of any tensor, so it stays valid while training changes them.
    """

    def __init__(self, tensor_of: Callable[[str, str], FloatArray]) -> None:
        self.buffers: list[Buffer] = []
        self.sections = [Section()]
        self.owner = ""  # the component whose tensors are meant
        self.prefix = ""  # put before tensor names by a component that holds others
        self.label = ""
        self._tensor_of = tensor_of
        self._external: dict[tuple[Role, str, str], View] = {}
        self._draws: dict[str, int] = {}

    def emit(self, primitive: Primitive) -> None:
        section = self.sections[-1]
        section.primitives.append(primitive)
        section.labels.append(self.label)

    def _new(self, buffer: Buffer) -> View:
        self.buffers.append(buffer)
        return View(len(self.buffers) - 1, 0, buffer.rows, 0, buffer.cols)

    def _bound(self, role: Role, name: str, shape: tuple[int, ...] | None = None) -> View:
        key = (role, self.owner, self.prefix + name)
        if key not in self._external:
            rows, cols = (1, *(shape or self._tensor_of(*key[1:]).shape))[-2:]
            self._external[key] = self._new(Buffer(rows, cols, *key))
        return self._external[key]

    def temporary(self, rows: int, cols: int) -> View:
        """Scratch space with undefined contents. It lives until its last use, even in backward."""
        return self._new(Buffer(rows, cols))

    def like(self, view: View) -> View:
        return self.temporary(view.height, view.cols)

    def parameter(self, name: str) -> View:
        """The component's `tensor(name)`. A vector is one row."""
        return self._bound(Role.PARAMETER, name)

    def gradient(self, name: str) -> View:
        """The sum, to be added to, of the objective's derivative by that parameter."""
        return self._bound(Role.GRADIENT, name)

    def statistic(self, name: str, rows: int, cols: int) -> View:
        """A sum, to be added to, that the component's `absorb_stats` receives after a run."""
        return self._bound(Role.STATISTIC, name, (rows, cols))

    def repair(self, rows: int, cols: int) -> View | None:
        """The strengths of the component's self-repair, where a trainer supplies them."""
        return None

    def noise(self, rows: int, cols: int, sample: Sampler) -> View:
        """Values that `sample(generator)` draws anew for each run."""
        view = self.temporary(rows, cols)
        draw = self._draws[self.owner] = self._draws.get(self.owner, 0) + 1
        self.sections[-1].noise.append(Noise(view, f"{self.owner} {draw}", sample))
        return view

    def map(
        self, out: View, op: Op, *operands: Operand, alpha: float = 1.0, accumulate: bool = False
    ) -> View:
        plain = tuple(each if isinstance(each, View) else float(each) for each in operands)
        self.emit(Map(out, op, plain, float(alpha), accumulate))
        return out

    def copy(
        self, out: View, source: Operand, *, alpha: float = 1.0, accumulate: bool = False
    ) -> View:
        if out == source and alpha == 1 and not accumulate:
            return out
        return self.map(out, Op.COPY, source, alpha=alpha, accumulate=accumulate)

    def sum(
        self,
        out: View,
        axis: int,
        a: View,
        b: View | None = None,
        *,
        alpha: float = 1.0,
        accumulate: bool = False,
    ) -> View:
        self.emit(Reduce(out, axis, a, b, float(alpha), accumulate))
        return out

    def product(
        self,
        out: View,
        parts: View | Sequence[View],
        weights: View,
        *,
        bias: View | None = None,
        transposed: bool = False,
        accumulate: bool = False,
    ) -> View:
        """out = [parts side by side] @ weights.T + bias; with `transposed`, @ weights."""
        segments = tuple(ProductSegment(Rows(part), col) for part, col in _side_by_side(parts))
        self.emit(Product(out, segments, weights, transposed, 1.0, accumulate, bias))
        return out

    def affine_gradient(
        self, parts: View | Sequence[View], out_deriv: View, weights: str, bias: str | None = None
    ) -> None:
        """Add the gradients of the named parameters of `product(out, parts, weights, bias)`."""
        for part, col in _side_by_side(parts):
            self.emit(Outer(self.gradient(weights).col_range(col, part.cols), out_deriv, part))
        if bias:
            self.sum(self.gradient(bias), 0, out_deriv, accumulate=True)


def _side_by_side(parts: View | Sequence[View]) -> list[tuple[View, int]]:
    placed, col = [], 0
    for part in [parts] if isinstance(parts, View) else parts:
        placed.append((part, col))
        col += part.cols
    return placed
