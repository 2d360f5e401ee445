"""Sigmoid, tanh, ReLU and the two softmaxes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from nnetkit.nnet.component import Backward, Property
from nnetkit.nnet.components.nonlinear import NonlinearComponent
from nnetkit.plan.primitives import Op, Softmax

if TYPE_CHECKING:
    from nnetkit.plan.builder import Builder
    from nnetkit.plan.views import View


_COMMON = Property.SIMPLE | Property.BACKPROP_NEEDS_OUTPUT | Property.STORES_STATS
_SMALLEST_PROBABILITY = 1e-20


class _SaturatingComponent(NonlinearComponent):
    properties = _COMMON | Property.PROPAGATE_IN_PLACE
    function: Op
    slope: Op
    # For self-repair: the slope and offset of a line that goes from 1 to -1 over all outputs.
    towards_middle: tuple[float, float]

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.map(y, self.function, x)

    def store_stats(self, b: Builder, x: View | None, y: View, memo: Any) -> None:
        super().store_stats(b, x, y, memo)
        self.store_slopes(b, b.map(b.like(y), self.slope, y, 1))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.y:
            if step.update:
                self.store_backward_stats(b, step.dy)
            b.map(step.dx, self.slope, step.y, step.dy)
            if step.update and (repair := b.repair(1, self.dim)):
                inwards = b.map(b.like(step.y), Op.MUL_ADD, step.y, *self.towards_middle)
                b.map(step.dx, Op.MUL, inwards, repair, accumulate=True)


class SigmoidComponent(_SaturatingComponent):
    function, slope = Op.SIGMOID, Op.SIGMOID_SLOPE
    towards_middle = -2, 1


class TanhComponent(_SaturatingComponent):
    function, slope = Op.TANH, Op.TANH_SLOPE
    towards_middle = -1, 0


class RectifiedLinearComponent(NonlinearComponent):
    backward_reads_signs_only = True

    @property
    def properties(self) -> Property:
        flags = _COMMON | Property.PROPAGATE_IN_PLACE
        return flags if self.block_dim == self.dim else flags | Property.INPUT_CONTIGUOUS

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        # In blocks it has the views of a convolution before it, so the two can be fused.
        b.map(y.split(self.block_dim), Op.MAX, x.split(self.block_dim), 0)

    def store_stats(self, b: Builder, x: View | None, y: View, memo: Any) -> None:
        super().store_stats(b, x, y, memo)
        self.store_slopes(b, b.map(b.like(y), Op.GREATER, y, 0))

    def backward(self, b: Builder, step: Backward) -> None:
        if step.dx and step.y:
            if step.update:
                self.store_backward_stats(b, step.dy)
            b.map(step.dx, Op.WHERE, step.y, step.dy, 0)
            if step.update and (repair := b.repair(1, self.dim)):
                b.copy(step.dx, repair, accumulate=True)


def softmax_backward(b: Builder, dx: View, y: View, dy: View) -> None:
    """dx may be dy."""
    mean = b.sum(b.temporary(y.height, 1), 1, y, dy)
    b.map(dx, Op.MUL, b.map(dx, Op.SUB, dy, mean), y)


class SoftmaxComponent(NonlinearComponent):
    properties = _COMMON | Property.PROPAGATE_IN_PLACE | Property.BACKPROP_IN_PLACE

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Softmax(y, x))
        b.map(y, Op.MAX, y, _SMALLEST_PROBABILITY)

    def backward(self, b: Builder, step: Backward) -> None:
        if step.update:
            self.store_backward_stats(b, step.dy)
        if step.dx and step.y:
            softmax_backward(b, step.dx, step.y, step.dy)


class LogSoftmaxComponent(NonlinearComponent):
    properties = _COMMON

    def forward(self, b: Builder, x: View, y: View, precomputed: Any) -> None:
        b.emit(Softmax(y, x, log=True))

    def store_stats(self, b: Builder, x: View | None, y: View, memo: Any) -> None:
        """It keeps statistics of the backward pass only."""

    def backward(self, b: Builder, step: Backward) -> None:
        if step.update:
            self.store_backward_stats(b, step.dy)
        if step.dx and step.y:
            total = b.sum(b.temporary(step.dy.height, 1), 1, step.dy, alpha=-1)
            b.map(step.dx, Op.MUL_ADD, b.map(step.dx, Op.EXP, step.y), total, step.dy)
